/* The stalls that the daemon found, each followed to its cause, with those of one cause together.
 */
#pragma once

#include "client/analysis/waits/chain.h"

#define STALL_DEFAULT_MIN_NS (100 * NS_PER_MS)

/* The stall of one or more threads. All but `span` and `threads` is that of the most telling one.
 */
struct stall {
    struct span span;
    bool ongoing;
    enum reason reason; /* REASON_NONE for an unbroken run */
    uint64_t key;       /* of its wait: excerpt_key() */
    thread_list threads;
    size_t alike; /* so many of the first threads stalled for that reason; it held up the rest */
    struct typical_stack stack;
    const char *target; /* or NULL */
    struct chain chain;
    struct parked parked; /* if it is one of goroutines */
};

struct stalls {
    VECTOR(struct stall) list; /* in order of time */
    size_t left_out;           /* at least so many more were over the limit */
};

struct stall_request {
    int64_t min_ns;
    size_t limit;                   /* only so many of the longest; 0 for all */
    const struct table *deadlocked; /* a set of tids, whose waits for locks are left out; or NULL */
};

/* The stalls that the answer's query selects and that overlap its range, each whole. Its dataset
 * has the stalls part and the goroutines. The result is in the arena. */
struct stalls stalls_find(const struct answer *answer, struct stall_request request,
                          struct arena *arena);
