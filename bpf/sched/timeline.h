/* A thread's time, reckoned from the scheduler's own counts. Nothing is written when a thread
 * leaves its CPU: that was when it arrived there, plus the time that it has run since, plus what
 * the scheduler charged to nobody meanwhile (stolen.h).
 *
 *   arrived       left                 woken   queued           arrives again
 *      |--- ran ---|------- blocked -----:-------|--- runnable ---|
 *
 * Between a wake-up and the run queue, an idle CPU must be woken, which in a virtual machine takes
 * longer than many a wait. That is no shortage of CPUs. As in the scheduler's statistics, it counts
 * as blocked time, and only the time on the queue as runnable.
 *
 * A sweep can claim a wait in progress up to now, and credit it to the window that ends. It does so
 * by a compare-and-swap of the stamp, so each nanosecond has one owner. A claim is a length, not a
 * time, since both ends of a wait can still move: an interrupt between a thread's arrival and the
 * hook adds to its run time and to the clock alike.
 *
 * Times are on the scheduler's clock, unless they are called monotonic. This file also compiles for
 * the host, for tests. */
#pragma once

#include "bpf/base/compiler.h"

/* A stamp is zero until the thread has been seen. Then it has these flags, and the time of the
 * thread's arrival or, once a sweep has credited its wait, the length of the part in progress. */
#define STAMP_KNOWN 1
#define STAMP_QUEUED 2   /* that part is the runnable one, and timeline.slept is set */
#define STAMP_CREDITED 4 /* a sweep has counted so much of the part */
#define STAMP_REPORTED 8 /* a sweep has reported the wait, and the daemon wants its user stack */
#define STAMP(ns, flags) ((__u64)(ns) << 4 | (flags))
#define STAMP_FLAGS(stamp) ((stamp)&15)
#define STAMP_NS(stamp) ((stamp) >> 4)

#define SUSPENSION_MIN_NS 1000000000ULL /* the clocks never drift so far apart in one window */

/* A time on the scheduler's clock, and how far CLOCK_MONOTONIC was then ahead of that clock. */
struct moment {
    __u64 time, offset;
};

/* The scheduler's counts for a thread. */
struct scheduled {
    __u64 run_ns, queued_ns;
    __u32 switches, sleeps;
};

struct timeline {
    __u64 woken; /* monotonic; 0 unless a wake-up since that arrival has been timed */
    __u64 stamp;
    struct moment arrived;         /* the offset is that at the last credit, if there is one */
    struct scheduled counts;       /* at that arrival */
    __u64 runnable_ns, blocked_ns; /* in all, less what sweeps have credited */
    __u64 slept; /* see STAMP_QUEUED: a stamp with what is settled of the blocked part */
};

/* A wait's blocked or runnable part. */
struct wait_part {
    __u64 began; /* monotonic */
    __u64 length;
    __u64 uncredited_ns; /* the length, less what sweeps have credited */
    bool credited;
};

struct wait_parts {
    struct wait_part blocked, runnable;
};

INLINE __u64 time_since(__u64 earlier, __u64 now) {
    return (__s64)(now - earlier) > 0 ? now - earlier : 0;
}

INLINE __u64 later_of(__u64 one, __u64 other) {
    return one + time_since(one, other);
}

/* Start a run. The caller writes the stamp. */
INLINE void timeline_begin(struct timeline *timeline, struct moment now,
                           const struct scheduled *counts) {
    timeline->arrived = now;
    timeline->counts = *counts;
    timeline->woken = 0;
}

/* When the thread left its CPU. */
INLINE __u64 timeline_left(const struct timeline *timeline, __u64 run_ns, __u64 stolen_ns) {
    return timeline->arrived.time + (run_ns - timeline->counts.run_ns) + stolen_ns;
}

/* For a thread that has never run, the time of its fork is known only roughly. */
INLINE __u64 timeline_not_before_birth(const struct timeline *timeline, __u64 left,
                                       struct moment now, const struct scheduled *counts) {
    __u64 queued_ns = counts->queued_ns - timeline->counts.queued_ns;
    return counts->switches ? left : later_of(left, now.time - queued_ns);
}

/* The runnable part of a wait up to `now`. A thread that was preempted has been runnable
 * throughout, even if it was about to sleep, and has been woken since. */
INLINE __u64 timeline_runnable_ns(const struct timeline *timeline, __u64 left, struct moment now,
                                  const struct scheduled *counts) {
    __u64 length = time_since(left, now.time);
    if (counts->sleeps == timeline->counts.sleeps)
        return length;
    if (RARELY(timeline->woken))
        length = min_u64(length, time_since(timeline->woken, now.time + now.offset));
    return min_u64(length, counts->queued_ns - timeline->counts.queued_ns);
}

INLINE __u64 timeline_credited_blocked_ns(const struct timeline *timeline, __u64 stamp) {
    if (stamp & STAMP_QUEUED)
        return STAMP_NS(timeline->slept);
    return stamp & STAMP_CREDITED ? STAMP_NS(stamp) : 0;
}

INLINE __u64 timeline_credited_runnable_ns(__u64 stamp) {
    return stamp & STAMP_QUEUED ? STAMP_NS(stamp) : 0;
}

/* While the host is suspended to idle, the scheduler's clock can go on, and CLOCK_MONOTONIC does
 * not. No window has that time. */
INLINE void timeline_omit_suspension(const struct timeline *timeline, struct moment now,
                                     struct wait_parts *parts) {
    __u64 ahead_ns = time_since(now.offset, timeline->arrived.offset);
    if (ahead_ns < SUSPENSION_MIN_NS)
        return;
    __u64 asleep_ns =
        parts->runnable.credited ? 0 : min_u64(ahead_ns, parts->blocked.uncredited_ns);
    parts->blocked.uncredited_ns -= asleep_ns;
    parts->runnable.uncredited_ns -= min_u64(ahead_ns - asleep_ns, parts->runnable.uncredited_ns);
}

/* Divide a wait up to `now`. Neither part is shorter than what has been credited of it, so the
 * credits and the rest add up to its length.
 *
 * Returns the time up to which it has divided. That is later than `now` only if the CPUs' clocks
 * differ. */
INLINE __u64 timeline_divide(const struct timeline *timeline, __u64 stamp, __u64 left,
                             struct moment now, const struct scheduled *counts, bool is_asleep,
                             struct wait_parts *parts) {
    __u64 blocked_credit = timeline_credited_blocked_ns(timeline, stamp);
    __u64 runnable_credit = timeline_credited_runnable_ns(stamp);
    left = timeline_not_before_birth(timeline, left, now, counts);
    now.time = later_of(left + blocked_credit + runnable_credit, now.time);

    __u64 runnable_ns = is_asleep ? 0 : timeline_runnable_ns(timeline, left, now, counts);
    runnable_ns = min_u64(later_of(runnable_credit, runnable_ns), now.time - left - blocked_credit);
    __u64 blocked_ns = now.time - left - runnable_ns;
    parts->blocked = (struct wait_part){
        .began = left + now.offset,
        .length = blocked_ns,
        .uncredited_ns = blocked_ns - blocked_credit,
        .credited = (stamp & STAMP_QUEUED ? timeline->slept : stamp) & STAMP_CREDITED,
    };
    parts->runnable = (struct wait_part){
        .began = left + blocked_ns + now.offset,
        .length = runnable_ns,
        .uncredited_ns = runnable_ns - runnable_credit,
        .credited = stamp & STAMP_QUEUED,
    };
    timeline_omit_suspension(timeline, now, parts);
    return now.time;
}

/* Divide and count the wait that ends `now`. Returns when the thread's run counts from: if that is
 * later, its next wait is as much shorter. */
INLINE __u64 timeline_end_wait(struct timeline *timeline, __u64 stamp, __u64 left,
                               struct moment now, const struct scheduled *counts,
                               struct wait_parts *parts) {
    __u64 end = timeline_divide(timeline, stamp, left, now, counts, false, parts);
    timeline->blocked_ns += parts->blocked.uncredited_ns;
    timeline->runnable_ns += parts->runnable.uncredited_ns;
    return end;
}

/* All that has not been credited, of the waits of a thread whose arrivals were missed. */
INLINE __u64 timeline_lost_ns(const struct timeline *timeline, __u64 stamp, __u64 left, __u64 now) {
    return time_since(left + timeline_credited_blocked_ns(timeline, stamp) +
                          timeline_credited_runnable_ns(stamp),
                      now);
}

/* The stamp with which a sweep credits the part in progress. If that is the runnable one, the rest
 * of the sleep before it is left to the wait's end, which knows the waker. */
INLINE __u64 timeline_credit(struct timeline *timeline, const struct wait_parts *parts,
                             bool is_asleep) {
    const struct wait_part *blocked = &parts->blocked;
    if (is_asleep)
        return STAMP(blocked->length, STAMP_CREDITED | STAMP_KNOWN);
    if (!parts->runnable.credited)
        timeline->slept =
            STAMP(blocked->length - blocked->uncredited_ns, blocked->credited ? STAMP_CREDITED : 0);
    return STAMP(parts->runnable.length, STAMP_QUEUED | STAMP_CREDITED | STAMP_KNOWN);
}
