/* Numbers a thread's runs, so that the daemon can tell from two of its samples whether it went back
 * to its poll between them.
 *
 * A sample begins a run, and a sleep in a poll ends it. Other sleeps need not: a handler that
 * blocks its loop also waits briefly for a collector's helpers, the allocator's lock or a page.
 * Those are paid for from a grace that grows by an eighth of the time that the thread runs. A
 * thread that waits for work outside a poll uses that up, and so does one that switches often,
 * after which its switches cost nothing more.
 *
 * This file also compiles for the host, for tests. */
#pragma once

#include "bpf/abi/counts.h"
#include "bpf/base/compiler.h"

/* A sleep costs at least one unit, which is about a quarter of a millisecond. */
#define GRACE_UNIT_SHIFT 18
#define GRACE_AT_START 40
#define GRACE_MAX 160

_Static_assert(GRACE_MAX << GRACE_UNIT_SHIFT < LONG_WAIT_NS, "no run holds a wait that is a stall");

struct thread_run {
    __u8 number;
    __u8 grace; /* 0 once the run has ended */
};

/* The number of the run that a sample is in. `random` rounds the grace that it earns. */
INLINE __u8 run_note_sample(struct thread_run *run, __u64 period_ns, __u32 random) {
    __u64 earned = (period_ns / 8 + random % (1U << GRACE_UNIT_SHIFT)) >> GRACE_UNIT_SHIFT;
    run->number += !run->grace;
    run->grace = run->grace ? min_u64(run->grace + earned, GRACE_MAX) : GRACE_AT_START;
    return run->number;
}

INLINE void run_note_sleep(struct thread_run *run, __u64 length, bool may_be_poll) {
    __u64 cost = may_be_poll ? GRACE_MAX : (length >> GRACE_UNIT_SHIFT) + 1;
    run->grace -= min_u64(cost, run->grace);
}
