/* Decides which of a stream of items to record, and with what weight: stratified sampling by size.
 * The items are a thread's waits, a CPU's page faults, or allocations.
 *
 * An item as large as the threshold is recorded exactly. Smaller ones are laid end to end, and that
 * line is cut into strata of one threshold. Each stratum has one point, at random, and an item
 * weighs a threshold for each point in it. An item of size d thus weighs d on average, and at a
 * steady threshold the total is never more than one threshold from the truth.
 *
 * The threshold doubles and halves to hold the rate of records near a quota. It must not depend on
 * where the points fell: one that rose after each recorded item would stretch the rest of that
 * stratum, which is known to hold no point, and totals would be low. So the rate is that of the
 * strata, which follows from the items alone.
 *
 * This file also compiles for the host, for tests. */
#pragma once

#include "bpf/abi/state.h"
#include "bpf/base/compiler.h"

#define ESTIMATOR_REVIEW_NS 1000000000ULL

/* The threshold is `lowest` << the level. */
struct thresholds {
    __u32 lowest, level_max;
};

#define WAIT_THRESHOLDS ((struct thresholds){WAIT_THRESHOLD_NS, WAIT_LEVEL_MAX})
#define FAULT_THRESHOLDS ((struct thresholds){FAULT_PERIOD, FAULT_LEVEL_MAX})

#ifdef __bpf__
#define estimator_random bpf_get_prandom_u32
#else
static __u32 estimator_random(void); /* a test defines it, with a seed */
#endif

/* Distances along the line are scaled so that a stratum has this length at every level. */
INLINE __s32 stratum_length(struct thresholds thresholds) {
    return (__s32)(thresholds.lowest << thresholds.level_max);
}

/* Move on to the point of the next stratum. */
INLINE void estimator_place_point(struct estimator *estimator, struct thresholds thresholds) {
    __s32 point = (__s32)((__u64)estimator_random() * stratum_length(thresholds) >> 32) + 1;
    estimator->until_point += estimator->after_point + point;
    estimator->after_point = stratum_length(thresholds) - point;
}

/* The estimator must be all zeroes. */
INLINE void estimator_begin(struct estimator *estimator, struct thresholds thresholds) {
    estimator->until_stratum_end = stratum_length(thresholds);
    estimator_place_point(estimator, thresholds);
}

/* Lower the level as far as the rate since the last review allows. */
SUBPROGRAM int estimator_lower(struct estimator *estimator, __u64 now, __u64 quota) {
    if (!estimator)
        return 0;
    __u64 room = (now - estimator->since) / ESTIMATOR_REVIEW_NS * quota / (estimator->records + 1);
    for (int i = 0; i < 16 && estimator->level && room >= 3; i++, room /= 2)
        estimator->level--;
    estimator->since = now;
    estimator->records = 0;
    return 0;
}

INLINE bool estimator_is_due(const struct estimator *estimator, __u64 now) {
    return (__s64)(now - estimator->since) >= (__s64)ESTIMATOR_REVIEW_NS;
}

/* Call before estimator_least_recorded() or estimator_weigh(). `quota` is in records per second. */
INLINE void estimator_review(struct estimator *estimator, __u64 now, __u64 quota) {
    if (estimator_is_due(estimator, now))
        estimator_lower(estimator, now, quota);
}

INLINE __u64 estimator_threshold(const struct estimator *estimator, struct thresholds thresholds) {
    return (__u64)thresholds.lowest << (estimator->level & 31);
}

/* The scaled length of an item below the threshold. */
INLINE __s32 estimator_distance(const struct estimator *estimator, struct thresholds thresholds,
                                __u64 size) {
    return (__s32)(size << ((thresholds.level_max - estimator->level) & 31));
}

/* The least size with which the next item would be recorded. */
INLINE __u64 estimator_least_recorded(const struct estimator *estimator,
                                      struct thresholds thresholds) {
    __u32 shift = (thresholds.level_max - estimator->level) & 31;
    __u64 to_point = (((__u32)estimator->until_point - 1) >> shift) + 1;
    __u64 threshold = estimator_threshold(estimator, thresholds);
    return to_point < threshold ? to_point : threshold;
}

/* A short way to pass over items of this total size, which is below the lowest threshold. False,
 * and nothing is done, if they reach a point or the end of a stratum, and so must be weighed. */
INLINE bool estimator_pass(struct estimator *estimator, struct thresholds thresholds, __u64 size) {
    __s32 distance = estimator_distance(estimator, thresholds, size);
    if (RARELY(distance >= estimator->until_point || distance >= estimator->until_stratum_end))
        return false;
    estimator->until_point -= distance;
    estimator->until_stratum_end -= distance;
    return true;
}

INLINE void estimator_count_record(struct estimator *estimator, struct thresholds thresholds,
                                   __u64 now, __u64 quota) {
    if (++estimator->records > quota && estimator->level < thresholds.level_max) {
        estimator->level++;
        estimator->since = now;
        estimator->records = 0;
    }
}

/* The weight of the next item, or 0 if it is not to be recorded. */
INLINE __u64 estimator_weigh(struct estimator *estimator, struct thresholds thresholds, __u64 size,
                             __u64 now, __u64 quota) {
    __u64 threshold = estimator_threshold(estimator, thresholds);
    if (size >= threshold) {
        estimator_count_record(estimator, thresholds, now, quota);
        return size;
    }

    __s32 distance = estimator_distance(estimator, thresholds, size);
    __u64 weight = 0;
    estimator->until_point -= distance;
    for (int i = 0; i < 2 && estimator->until_point <= 0; i++) {
        estimator_place_point(estimator, thresholds);
        weight += threshold;
    }
    estimator->until_stratum_end -= distance;
    if (estimator->until_stratum_end <= 0) {
        estimator->until_stratum_end += stratum_length(thresholds);
        estimator_count_record(estimator, thresholds, now, quota);
    }
    return weight;
}

_Static_assert(2 * (WAIT_THRESHOLD_NS << WAIT_LEVEL_MAX) <= 0x7fffffff, "two strata fit an __s32");
