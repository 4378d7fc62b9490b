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
 * by a compare-and-swap of the stamp, so each nanosecond has one owner.
 *
 * Times are on the scheduler's clock, unless they are called monotonic. This file also compiles for
 * the host, for tests. */
#pragma once

#include "bpf/base/compiler.h"

/* A stamp is the time of the thread's arrival or of the last claim, with these in its low bits. It
 * is zero until the thread has been seen. */
#define STAMP_KNOWN 1
#define STAMP_QUEUED 2   /* the claim is of runnable time, and has set timeline.slept */
#define STAMP_CREDITED 4 /* a sweep has counted the wait up to this time */
#define STAMP_REPORTED 8 /* a sweep has reported the wait, and the daemon wants its user stack */
#define STAMP_FLAGS(stamp) ((stamp)&15)
#define STAMP_TIME(stamp) ((stamp) & ~15ULL)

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
    __u64 slept; /* see STAMP_QUEUED: the blocked time not credited, and the flags from before */
};

/* A wait's blocked or runnable part. */
struct wait_part {
    __u64 began; /* monotonic */
    __u64 length;
    __u64 uncredited_ns; /* the length, less what sweeps have credited */
    bool credited;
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

/* From when a wait has not been credited. While the host is suspended to idle, the scheduler's
 * clock can go on, and CLOCK_MONOTONIC does not. No window has that time. */
INLINE __u64 timeline_uncredited_since(const struct timeline *timeline, __u64 stamp, __u64 began,
                                       struct moment now) {
    __u64 since = stamp & STAMP_CREDITED ? later_of(began, STAMP_TIME(stamp)) : began;
    __u64 ahead_ns = time_since(now.offset, timeline->arrived.offset);
    if (ahead_ns < SUSPENSION_MIN_NS)
        return since;
    return since + min_u64(ahead_ns, time_since(since, now.time));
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

/* When the part of a wait began that is in progress. */
INLINE __u64 timeline_began(const struct timeline *timeline, __u64 left, struct moment now,
                            const struct scheduled *counts, bool runnable) {
    return runnable ? now.time - timeline_runnable_ns(timeline, left, now, counts) : left;
}

/* Divide the wait that ends `now`, and return when the thread's run counts from. That is later only
 * if the CPUs' clocks differ, and then the next wait is as much shorter. */
INLINE __u64 timeline_divide(struct timeline *timeline, __u64 stamp, __u64 left, struct moment now,
                             const struct scheduled *counts, struct wait_part *blocked,
                             struct wait_part *runnable) {
    left = timeline_not_before_birth(timeline, left, now, counts);
    __u64 since = timeline_uncredited_since(timeline, stamp, left, now);
    __u64 end = now.time = later_of(since, now.time);

    runnable->length = timeline_runnable_ns(timeline, left, now, counts);
    runnable->began = end - runnable->length + now.offset;
    runnable->uncredited_ns = min_u64(runnable->length, end - since);
    runnable->credited = stamp & STAMP_QUEUED;

    blocked->began = left + now.offset;
    blocked->length = end - left - runnable->length;
    blocked->uncredited_ns = end - since - runnable->uncredited_ns;
    blocked->credited = stamp & STAMP_CREDITED;
    if (stamp & STAMP_QUEUED) {
        blocked->uncredited_ns += STAMP_TIME(timeline->slept);
        blocked->credited = timeline->slept & STAMP_CREDITED;
    }
    timeline->blocked_ns += blocked->uncredited_ns;
    timeline->runnable_ns += runnable->uncredited_ns;
    return end;
}

/* All that has not been credited, of the waits of a thread whose arrivals were missed. */
INLINE __u64 timeline_lost_ns(const struct timeline *timeline, __u64 stamp, __u64 left, __u64 now) {
    __u64 ran_ns = left - timeline->arrived.time;
    __u64 since = stamp & STAMP_CREDITED ? STAMP_TIME(stamp) + ran_ns : left;
    return time_since(since, now) + (stamp & STAMP_QUEUED ? STAMP_TIME(timeline->slept) : 0);
}

/* The stamp with which a sweep credits a wait from `since` to `now`. If that is runnable time, the
 * rest of the sleep before it is left to the wait's end, which knows the waker. */
INLINE __u64 timeline_credit(struct timeline *timeline, __u64 stamp, __u64 left, __u64 since,
                             struct moment now, bool runnable) {
    if (runnable && !(stamp & STAMP_QUEUED))
        timeline->slept =
            STAMP_TIME(time_since(timeline_uncredited_since(timeline, stamp, left, now), since)) |
            STAMP_FLAGS(stamp);
    return STAMP_TIME(now.time) | (stamp & STAMP_QUEUED) | (runnable ? STAMP_QUEUED : 0) |
           STAMP_CREDITED | STAMP_KNOWN;
}
