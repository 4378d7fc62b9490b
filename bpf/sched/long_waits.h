/* Spares long waits from sampling. A busy thread's threshold can rise to 640 ms, which would hide
 * its stall of 300 ms.
 *
 * Each CPU has an allowance of such waits, which grows at a steady rate. Any long wait is spared
 * while the allowance is nearly full, since it may be what a stalled thread was waiting for. The
 * rest is kept for waits that are unusual for their thread. And each thread has one unusual wait a
 * second for free, so no other thread can take its stall from it.
 *
 * A thread that mostly sleeps can also be stalled by many shorter waits for a CPU. Those may take
 * half of the allowance.
 *
 * The length from which a wait is spared depends only on the past, so totals stay unbiased. This
 * file also compiles for the host, for tests. */
#pragma once

#include "bpf/abi/counts.h"
#include "bpf/sample/estimator.h"
#include "bpf/sched/timeline.h"

/* Less than the ten times that are promised, since the estimate of the usual wait wavers. */
#define UNUSUAL_FACTOR 8
/* The waits of a thread with a longer usual one are over every threshold before they are unusual.
 */
#define USUAL_MAX_MS 80
#define LONG_QUEUED_NS (WAIT_THRESHOLD_NS / 2)
#define LONG_WAIT_NEVER (~0ULL)

/* The allowance is kept as the time at which it will be full again. It is nearly full, and it is
 * used up, when that is so far ahead. */
#define ALLOWANCE_AMPLE_NS 2000000000ULL
#define ALLOWANCE_EMPTY_NS 80000000000ULL

struct wait_habit {
    __u8 usual_ms;    /* follows the median of the thread's waits */
    __u8 free_second; /* the low bits of the second in which it last had its free wait */
};

INLINE void wait_habit_note(struct wait_habit *habit, __u64 length) {
    __u32 usual = habit->usual_ms, step = usual / 8 + 1;
    if (length >= (usual + 1) * 1000000ULL)
        habit->usual_ms = min_u64(usual + step, USUAL_MAX_MS);
    else if (usual)
        habit->usual_ms = usual - step;
}

INLINE __u64 wait_habit_least_unusual(const struct wait_habit *habit) {
    return later_of(LONG_WAIT_NS, UNUSUAL_FACTOR * 1000000ULL * habit->usual_ms);
}

INLINE __u8 second_of(__u64 now) {
    return now >> 30;
}

/* The least length with which the thread's next wait would be spared. */
INLINE __u64 long_wait_least(const struct wait_habit *habit, __u64 paid_at, __u64 now) {
    __u64 owed_ns = time_since(now, paid_at);
    if (owed_ns < ALLOWANCE_AMPLE_NS)
        return LONG_WAIT_NS;
    if (owed_ns < ALLOWANCE_EMPTY_NS || habit->free_second != second_of(now))
        return wait_habit_least_unusual(habit);
    return LONG_WAIT_NEVER;
}

/* The same for the part of that wait that is on the run queue. `least_ns` is from the function
 * above. */
INLINE __u64 long_wait_least_queued(const struct scheduled *counts, __u64 least_ns, __u64 paid_at,
                                    __u64 now) {
    bool mostly_sleeps = counts->sleeps > counts->switches / 4;
    return mostly_sleeps && time_since(now, paid_at) < ALLOWANCE_EMPTY_NS / 2 ? LONG_QUEUED_NS
                                                                              : least_ns;
}

/* Whether a wait is spared, and then pay for it. One that the estimator keeps whole is free. */
INLINE bool long_wait_spare(struct wait_habit *habit, const struct estimator *estimator,
                            __u64 *paid_at, __u64 length, __u64 least_ns, __u64 now,
                            __u64 price_ns) {
    if (length < least_ns || length >= estimator_threshold(estimator, WAIT_THRESHOLDS))
        return false;
    if (length >= wait_habit_least_unusual(habit) && habit->free_second != second_of(now))
        habit->free_second = second_of(now);
    else
        *paid_at = later_of(now, *paid_at) + price_ns;
    return true;
}
