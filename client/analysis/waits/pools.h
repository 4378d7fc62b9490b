/* Tells a Java thread that waits for a pool of connections, or the like, from one that waits for
 * work. Both wait on a condition. */
#pragma once

#include "client/analysis/waits/excerpt.h"

/* Whether the wait is in one of the classes from which pools are built. */
bool sample_may_await_pool(const struct profile *profile, const struct sample *sample);
/* Whether a runtime's thread waits for its next job, and so holds nothing. */
bool sample_is_between_jobs(const struct profile *profile, const struct sample *sample);
/* By excerpt_key(), the time of the waits that ended as another such waiter gave something back. */
struct table pools_find(const struct profile *profile);
