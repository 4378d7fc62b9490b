/* Who was ahead of a thread in the queue for a lock. Waits in one place count as for one lock. */
#pragma once

#include "client/analysis/waits/history.h"

/* A wait for the same lock that ended during this part of a wait, or NULL. It is that of the waker,
 * if there is one. With `jump`, it is rather one from further ahead in the queue. */
const struct episode *lock_queue_ahead(struct history *history, struct awaited part, bool jump);
