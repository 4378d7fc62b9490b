/* Groups samples into waits, compares each with the range before, and puts them in order. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/analysis/waits/targets.h"
#include "client/query/answer.h"

/* All waits of one program, reason, excerpt and lock. */
struct wait {
    uint64_t key; /* excerpt_key() */
    struct breakdown breakdown;
    struct table by_target; /* weights, by string */
    struct estimate estimate;
    const struct sample *longest; /* the sample that has the longest of them */
    enum reason reason;
    bool ongoing; /* the longest had not ended when the range did */

    /* Whether the range before has this program, and then its weights, scaled to this range. */
    bool compared;
    double before_us;
    struct estimate before; /* not scaled */
    bool grown;
    bool idle; /* by its reason, and neither grown nor asked for */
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
void waits_clear(wait_list *waits);

static inline int64_t wait_before_us(const struct wait *wait) {
    return (int64_t)MIN(wait->before_us, 1e18);
}
