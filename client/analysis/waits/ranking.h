/* Groups samples into waits, compares each with the range before, and puts them in order. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/analysis/waits/targets.h"
#include "client/query/answer.h"

/* All waits of one program, reason, excerpt and lock. */
struct wait {
    uint64_t key;                  /* excerpt_key() */
    const struct profile *profile; /* which has its samples */
    struct breakdown breakdown;
    struct table by_target; /* weights, by string */
    struct estimate estimate;
    const struct sample *longest; /* the sample that has the longest of them */
    enum reason reason;
    bool ongoing; /* the longest had not ended when the range did */
    /* Of goroutines; and the parts of their time with work in hand, and parked for over a second.
     */
    struct parked parked;
    uint64_t working_us, long_us;

    /* Whether the range before has this program, and then its weights, scaled to this range. */
    bool compared;
    double before_us, long_before_us;
    struct estimate before; /* not scaled */
    bool grown;
    bool slowed; /* of goroutines: they are parked for longer than they were */
    bool idle;   /* by its reason, and neither grown nor asked for */
    double score;

    /* Set by why_new(), for the waits that it explains. */
    thread_list threads;
    target_list targets;
    struct typical_stack stack;
    const struct chain *chain;
    size_t folded_under; /* the number, from 1, of an earlier wait with the same cause; or 0 */
};

typedef VECTOR(struct wait) wait_list;

/* Those that matter most come first, and the idle last. `before` may be NULL. Left out are the
 * waits in which the tids of `deadlocked` are stuck. `with_idle` ranks idle waits like others. */
wait_list waits_rank(const struct answer *answer, const struct answer *before,
                     const struct table *deadlocked, bool with_idle);
/* Move the waits of another answer into the list, in their places. */
void waits_merge(wait_list *waits, wait_list *others);
void waits_clear(wait_list *waits);

static inline bool wait_is_of_goroutines(const struct wait *wait) {
    return wait->longest->kind == KIND_GOROUTINES;
}

static inline int64_t wait_before_us(const struct wait *wait) {
    return (int64_t)MIN(wait->before_us, 1e18);
}
