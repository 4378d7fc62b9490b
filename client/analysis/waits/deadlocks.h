/* Cycles of threads in which each waits for a mutex that the next one owns. */
#pragma once

#include "client/analysis/waits/breakdown.h"

struct deadlock {
    struct span span; /* in which all of its threads were seen waiting */
    bool ongoing;
    thread_list threads;                 /* each waits for the next, and the last for the first */
    VECTOR(struct typical_stack) stacks; /* one for each thread */
};
typedef VECTOR(struct deadlock) deadlock_list;

/* The deadlocks in `profile` that a thread of `wanted` is in, or is waiting behind. Their threads
 * are added to `members`, each with a pointer to its deadlock's span. Both tables are by tid.
 * `end_ns` is when the profile ends. */
deadlock_list deadlocks_find(const struct profile *profile, int64_t end_ns,
                             const struct table *wanted, struct table *members,
                             struct arena *arena);
