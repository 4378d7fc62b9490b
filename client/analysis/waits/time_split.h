/* How the selected threads' time divides into running, runnable and blocked, with and without the
 * threads that did next to nothing. Weights are microseconds. */
#pragma once

#include "client/analysis/waits/ranking.h"

typedef VECTOR(struct reason_total {
    enum reason reason;
    uint64_t total;
}) reason_list; /* from the heaviest */

struct time_split {
    thread_list threads;
    uint64_t running, runnable, blocked;
    reason_list reasons;
};

/* By tid, the time in which a thread ran or was in a wait that is not idle. `whole` has all of the
 * threads' time, and `waits` are those of `selected`. */
struct table active_times(const struct profile *whole, const wait_list *waits,
                          const struct profile *selected);

/* The tids that are idle: each was active for under a hundredth of its time, and together they have
 * under a hundredth of all active time. Empty if no thread was active. */
struct table idle_tids(const struct profile *whole, const struct table *active);

/* `left_out` is a set of tids. The lists are in the arena. */
struct time_split time_split_of(const struct profile *whole, const struct table *left_out,
                                struct arena *arena);
