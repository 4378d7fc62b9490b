/* The stalls of goroutines. One is a stretch of time for which, in one place, some that had work
 * were parked for a second or more. docs/waits.md has the rules. */
#pragma once

#include "client/analysis/waits/stalls.h"

/* Those that the answer's query selects and that overlap its range, from the longest, and perhaps
 * a few more than the limit. The caller frees the list, and the rest is in the arena. */
struct stalls parked_stalls_find(const struct answer *answer, struct stall_request request,
                                 struct arena *arena);

/* Whether a thread's wait is the poll for the answers that one of them was about. */
bool parked_stalls_have_poll(const struct stalls *stalls, const struct profile *profile,
                             const struct sample *wait);
