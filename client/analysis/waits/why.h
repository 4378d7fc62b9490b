/* The result of `lookback why`: where the selected threads' time went, their deadlocks, and the
 * waits that matter, each followed to its cause. Weights are microseconds. */
#pragma once

#include "client/analysis/events.h"
#include "client/analysis/waits/chain.h"
#include "client/analysis/waits/deadlocks.h"
#include "client/analysis/waits/stalls.h"
#include "client/analysis/waits/time_split.h"

#define WHY_DETAIL (DETAIL_THREADS | DETAIL_STACKS | DETAIL_WAKERS | DETAIL_TARGETS)
/* As a limit: a screenful, without the waits that are too small to matter, and with those of one
 * cause folded together. */
#define WHY_LIMIT_AUTOMATIC UINT64_MAX

/* Waits that are only summed. */
struct other_waits {
    size_t count;
    uint64_t total;
    thread_list threads;
};

struct why {
    struct arena arena;
    struct time_split all;    /* of the selected threads */
    struct time_split active; /* the same without the idle threads */
    struct events events;     /* of the selection and its peers */
    deadlock_list deadlocks;
    struct stalls stalls; /* those of the moment that was asked about, or the range's worst */
    bool compared;        /* with the range before */
    wait_list waits;
    size_t explained;                 /* so many of the first have threads, a stack and a chain */
    struct other_waits smaller, idle; /* the rest, of threads */
    struct answer *goroutines;        /* has the samples of their waits */
    struct other_waits smaller_goroutines, idle_goroutines;
};

/* `answer` has WHY_DETAIL and both kinds of time, and is borrowed. Goroutines, and threads that
 * are not selected, are read from its dataset. `before` is the same selection of the range before,
 * or NULL. At most `limit` waits are explained; 0 is no limit. */
struct why *why_new(const struct answer *answer, const struct answer *before, uint64_t limit);
void why_free(struct why *why);
DEFINE_AUTO(why)
