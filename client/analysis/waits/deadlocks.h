/* Cycles of threads in which each waits for a mutex that the next one owns. */
#pragma once

#include "client/analysis/waits/breakdown.h"

/* Set in a table by tid. */
#define DEADLOCKED 1

/* Add `deadlocks`: those in `profile` that a thread of `wanted` is in, or is waiting behind. Their
 * tids are set in `members`. Both tables are by tid. `end_ns` is when the profile ends. */
void json_add_deadlocks(struct json_object *root, const struct profile *profile, int64_t end_ns,
                        const struct table *wanted, struct table *members);

/* Whether a wait that was last seen at `seen_ns` was still going at `end_ns`. The two are from
 * different clocks. */
static inline bool wait_reaches(int64_t seen_ns, int64_t end_ns) {
    return seen_ns >= end_ns - 50000000;
}
