/* Adds up the resident memory of processes. */
#pragma once

#include "client/analysis/weights.h"

/* Of one or more processes: their sum at the first measurement, and at the last. A process that was
 * not measured then, having ended or not yet started, is not in that sum. */
struct resident_sum {
    struct resident_total {
        int64_t at_ns; /* 0 if none was measured */
        uint64_t bytes, anonymous_bytes;
    } first, last;
};

/* That takes two measurements. */
static inline bool resident_has_growth(const struct resident_sum *sum) {
    return sum->last.at_ns > sum->first.at_ns;
}

static inline int64_t resident_growth(const struct resident_sum *sum) {
    return (int64_t)(sum->last.bytes - sum->first.bytes);
}

static inline int64_t resident_anonymous_growth(const struct resident_sum *sum) {
    return (int64_t)(sum->last.anonymous_bytes - sum->first.anonymous_bytes);
}

/* Collects measurements for each of many owners, which are small numbers. All zeroes is empty. */
struct residents {
    VECTOR(struct measured_process {
        uint32_t owner;
        uint32_t thread; /* one of its entries in the profile */
        struct resident_range range;
    }) list;
    struct table positions;
};

/* A process counts once, however many of its threads and names have a measurement. */
void residents_add(struct residents *residents, uint32_t owner, const struct profile *profile,
                   const struct thread_counters *counters);
void resident_sum_add(struct resident_sum *sum, const struct resident_range *process);
void residents_clear(struct residents *residents);
#define AUTO_RESIDENTS CLEANUP(residents_clear) struct residents
