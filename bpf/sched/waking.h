/* The hook at a wake-up: takes the waker's stacks if the wait is likely to be recorded. */
#pragma once

#include "bpf/base/scope.h"
#include "bpf/sample/threads.h"
#include "bpf/sched/stolen.h"
#include "bpf/sched/wait_budget.h"
#include "bpf/targets/kernel.h"

/* A longer way from a wake-up to the run queue is an outlier, and is not expected again. */
#define WAKE_LATENCY_MAX_NS 1000000ULL
#define WAKE_LATENCY_UNIT_NS 16ULL

/* Whether the waker is a thread or an interrupt that arrived in that thread shows in the kernel
 * stack, which the daemon reads. */
INLINE void waker_take(void *context, struct thread_stacks *waker) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = scratch_get(SCRATCH_WAKING);
    if (!scratch)
        return;
    *waker =
        (struct thread_stacks){HASH_OUTSIDE, HASH_NONE, kernel_stack_take(context, &scratch->walk)};
    if (task->pid && task_in_scope(task)) {
        waker->thread = thread_take(scratch, task);
        waker->user_stack = wait_user_stack_take(scratch, task, true);
    }
}

/* The shortest sleep whose waker is wanted, given the shortest that is spared from sampling. The
 * task stays blocked until it is on a run queue, and how long that takes is not known at the
 * wake-up. If it takes much longer than it recently did, the wait may be recorded without its
 * waker. */
INLINE __u64 sleep_least_recorded(const struct thread_state *state, __u64 spared_ns) {
    return time_since(
        2 * WAKE_LATENCY_UNIT_NS * state->wake_latency,
        min_u64(spared_ns, estimator_least_recorded(&state->estimator, WAIT_THRESHOLDS)));
}

/* Fix in advance from when a wake-up may end a recorded wait. That is a time less the thread's run
 * time, which advances only while it waits. So it holds across all the waits that are passed over,
 * until a wake-up is timed or the estimator is reviewed. */
INLINE void waking_plan(struct thread_state *state, const struct cpu_state *cpu, struct moment now,
                        __u64 run_ns) {
    state->wanted_from = now.time - run_ns + sleep_least_recorded(state, LONG_WAIT_NS);
    state->ticks_lead = cpu->ticks_lead + now.offset;
}

INLINE bool waking_may_matter(const struct task_struct *task, const struct thread_state *state) {
    __u64 time = scheduler_time_at_most(state->ticks_lead);
    return time_since(state->wanted_from, time - task->se.sum_exec_runtime) ||
           estimator_is_due(&state->estimator, time) || scheduler_miscounts_sleep(task);
}

/* A busy loop waits for one answer in hundreds of polls, and sampling would nearly always miss the
 * last, which alone has the backend as its waker. So after a recorded poll that other traffic
 * ended, the thread's wake-ups are watched until the awaited socket can be read. If the socket has
 * been freed, at worst some other poll is recorded: its own target says whose waker it has.
 * A watch without a socket is for the next wake-up. */
INLINE bool waking_is_answer(const struct thread_state *state) {
    if (!RARELY(state->is_watching))
        return false;
    struct sock *sk = (void *)state->watched_socket;
    return !sk || BPF_CORE_READ(sk, sk_receive_queue.qlen);
}

INLINE bool waker_is_taken(const struct thread_state *state) {
    return state->timeline.woken && state->has_waker;
}

INLINE void waking(void *context, struct task_struct *task, struct thread thread) {
    struct thread_state *state = thread.state;
    state->sleep_state = task->__state; /* the freezer changes it during a sleep */
    if (RARELY(state->limited))
        throttling_note_wake_up(&state->throttling, task);
    struct timeline *timeline = &state->timeline;
    bool is_answer = waking_is_answer(state);
    if (!RARELY(is_answer || waking_may_matter(task, state)) ||
        (__u32)task->nvcsw == timeline->counts.sleeps)
        return; /* in the second case, it has not gone to sleep yet */

    state->has_waker = false;
    timeline->woken = bpf_ktime_get_ns();
    __u64 now = timeline->woken - timeline->arrived.offset;
    if (estimator_is_due(&state->estimator, now)) {
        estimator_lower(&state->estimator, now, controls.thread_quota);
        state->wanted_from = 0;
    }
    __u64 slept_ns = time_since(thread_left(task, thread), now);
    struct cpu_state *cpu = this_cpu();
    __u64 spared_ns =
        cpu ? long_wait_least(&state->habit, cpu->long_waits_paid_at, now) : LONG_WAIT_NEVER;
    if (RARELY(is_answer || timeline->stamp & STAMP_CREDITED ||
               slept_ns >= sleep_least_recorded(state, spared_ns)) &&
        task_in_scope(task)) {
        waker_take(context, &state->waker);
        state->has_waker = true;
    }
}

/* `queued` is when the thread that slept came on a run queue. This also learns by how much waking()
 * misjudges the clocks' offset. */
INLINE void wake_latency_note(struct thread_state *state, __u64 queued) {
    if (!RARELY(state->timeline.woken))
        return;
    __u64 woken = state->timeline.woken - state->timeline.arrived.offset;
    __u32 latency = min_u64(time_since(woken, queued), WAKE_LATENCY_MAX_NS) / WAKE_LATENCY_UNIT_NS;
    __u32 decayed = state->wake_latency - state->wake_latency / 4;
    state->wake_latency = latency > decayed ? latency : decayed;
}
