/* Off-CPU time. A wait is sampled by its length once it is over (estimator.h), so nearly every
 * context switch only writes a time stamp, no long wait is missed, and totals are unbiased.
 *
 *   switch out   stamp the thread
 *   waking       stamp it again; if the wait is likely to be recorded, take the waker's stacks
 *   resume       divide the wait into blocked and runnable time, and sample each; if either is to
 *                be recorded, take the thread's stacks, still those that it waited in
 *
 * A sweep can claim the time since a stamp, and credit it to the window that ends. It and the hooks
 * exchange the stamp atomically, so each nanosecond has one owner. */
#pragma once

#include "bpf/base/scope.h"
#include "bpf/sample/counts.h"
#include "bpf/sample/stacks.h"
#include "bpf/sample/threads.h"
#include "bpf/sched/thread_state.h"
#include "bpf/sched/wait_detail.h"

/* A stamp is a time, with these in its low bits. */
#define PHASE_UNKNOWN 0
#define PHASE_RUNNING 1
#define PHASE_RUNNABLE 2
#define PHASE_BLOCKED 3
#define PHASE_MASK 3
#define STAMP_CREDITED 4 /* a sweep has counted the wait up to this time */
#define STAMP_REPORTED 8 /* a sweep has reported the wait, and the daemon wants its user stack */
#define STAMP_TIME(stamp) ((stamp) & ~15ULL)

/* The most that is corrected for, of the delay between the scheduler's work and a hook. Longer
 * delays are outliers. */
#define HOOK_DELAY_MAX_NS 1000000ULL

/* A wait's blocked or runnable part. */
struct wait_part {
    __u64 weight; /* 0 if it is not to be recorded */
    __u64 began, length;
};

INLINE __u64 now_for_stamp(void) {
    return STAMP_TIME(bpf_ktime_get_ns());
}

INLINE __u64 time_since(__u64 stamp, __u64 now) {
    return now > STAMP_TIME(stamp) ? now - STAMP_TIME(stamp) : 0;
}

INLINE __u64 min_u64(__u64 one, __u64 other) {
    return one < other ? one : other;
}

/* The scheduler's own count of the task's time on run queues. */
INLINE __u64 task_run_delay(const struct task_struct *task) {
    return bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0;
}

/* Describing */

/* The last bound on cost, for when even the highest thresholds record too many waits. */
INLINE bool walk_is_in_budget(void) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return false;
    __u64 now = bpf_ktime_get_ns();
    if (now - cpu->burst_since >= NS_PER_S) {
        cpu->burst_since = now;
        cpu->burst_walks = 0;
    }
    return ++cpu->burst_walks <= settings.burst_walks;
}

INLINE __u64 wait_user_stack_take(struct scratch *scratch, struct task_struct *task,
                                  bool budgeted) {
    if (!walk_prepare(scratch, task))
        return HASH_NONE;
    return budgeted && !walk_is_in_budget() ? HASH_SKIPPED : user_stack_take(&scratch->walk);
}

INLINE void thread_totals_take(struct scratch *scratch, struct task_struct *task,
                               struct thread_state *state) {
    struct thread_totals *totals = &scratch->row.totals;
    totals->thread = thread_take(scratch, task);
    totals->started = task->start_time;
    totals->tid = task->pid;
    totals->wait_level = state->peak_level;
    totals->run_ns = task->se.sum_exec_runtime;
    totals->user_ticked_ns = task->utime;
    totals->system_ticked_ns = task->stime;
    totals->runnable_ns = state->runnable_ns;
    totals->blocked_ns = state->blocked_ns;
    totals->voluntary_switches = task->nvcsw;
    totals->involuntary_switches = task->nivcsw;
    totals->migrations = task->se.nr_migrations;
    totals->minor_faults = task->min_flt;
    totals->major_faults = task->maj_flt;
}

/* Switching out */

/* Start a wait, except for writing its stamp. `sleep_state` is TASK_RUNNING for a task that was
 * preempted. */
INLINE void wait_begin(struct task_struct *task, struct thread_state *state, __u32 sleep_state,
                       __u64 now) {
    state->switches = task_switches(task);
    state->began = state->runnable_since = now;
    state->run_delay_before = task_run_delay(task);
    state->sleep_state = sleep_state;
    state->slept_ns = 0;
    state->sleep_flags = 0;
    state->has_waker = false;
    throttling_begin(&state->throttling, task);
}

INLINE void thread_report_exit(struct task_struct *task, struct thread_state *state) {
    struct scratch *scratch = scratch_get(SCRATCH_SWITCH);
    if (!scratch || !task_in_scope(task))
        return;
    thread_totals_take(scratch, task, state);
    struct exit_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_EXIT;
    event.totals = scratch->row.totals;
    event_send(&event, sizeof(event), false);
}

/* The task ran without the resume hook, so its last wait has no stack. */
INLINE void wait_count_as_lost(struct task_struct *task, const struct thread_state *state,
                               __u64 ran_ns, __u64 now) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !task_in_scope(task))
        return;
    count_lost(cpu, COUNT_BLOCKED, state->slept_ns + time_since(state->stamp, now - ran_ns));
    count_loss(LOSS_MISSED_RESUME);
}

INLINE void switch_out(struct task_struct *task, struct thread_state *state, bool preempted) {
    /* The task's state, not the tracepoint's argument: a signal may have cancelled the sleep. */
    __u32 sleep_state = task->__state;
    if (sleep_state == TASK_DEAD) {
        thread_report_exit(task, state);
        thread_state_release(state);
        return;
    }
    __u64 now = now_for_stamp(), stamp = state->stamp;
    __u64 ran_ns = task->se.sum_exec_runtime - state->run_before;
    state->run_before += ran_ns;
    /* The scheduler starts a task's run time before the resume hook ends its wait. So that nothing
     * is counted twice, the next wait begins that much later. */
    if ((stamp & PHASE_MASK) == PHASE_RUNNING)
        now += STAMP_TIME(min_u64(time_since(now, STAMP_TIME(stamp) + ran_ns), HOOK_DELAY_MAX_NS));
    else if ((stamp & PHASE_MASK) != PHASE_UNKNOWN)
        wait_count_as_lost(task, state, ran_ns, now);

    if (preempted)
        sleep_state = TASK_RUNNING;
    wait_begin(task, state, sleep_state, now);
    bool runnable = sleep_state == TASK_RUNNING || sleep_state == TASK_WAKING;
    *(volatile __u64 *)&state->stamp = now | (runnable ? PHASE_RUNNABLE : PHASE_BLOCKED);
}

/* Waking */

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

/* A wake-up that comes before the switch out has finished is not seen here. */
INLINE void waking(void *context, struct task_struct *task, struct thread_state *state) {
    __u64 stamp = *(volatile __u64 *)&state->stamp;
    if ((stamp & PHASE_MASK) != PHASE_BLOCKED || state->switches != task_switches(task))
        return;
    __u64 now = STAMP_TIME(stamp) + time_since(stamp, now_for_stamp());
    stamp = __sync_lock_test_and_set(&state->stamp, now | PHASE_RUNNABLE);
    state->slept_ns = time_since(stamp, now);
    state->sleep_flags = stamp & (STAMP_CREDITED | STAMP_REPORTED);
    state->sleep_state = task->__state; /* the freezer changes it during a sleep */
    state->runnable_since = now;
    throttling_begin(&state->throttling, task);

    /* The task stays blocked until it is on a run queue, and how long that takes is not known yet.
     * If it takes much longer than it recently did, the wait may be recorded without its waker. */
    estimator_review(&state->estimator, now, controls.thread_quota);
    __u64 longest = state->slept_ns + 2ULL * state->wake_latency_ns;
    if ((stamp & STAMP_CREDITED ||
         estimator_would_record(&state->estimator, WAIT_THRESHOLDS, longest)) &&
        task_in_scope(task)) {
        waker_take(context, &state->waker);
        state->has_waker = true;
    }
}

/* Resuming */

/* The rest of a wait that a sweep has credited is always recorded: only it has the waker. */
INLINE __u64 wait_weigh(struct thread_state *state, __u64 length, __u64 flags, __u64 now) {
    if (flags & STAMP_CREDITED)
        return length ?: 1;
    return estimator_weigh(&state->estimator, WAIT_THRESHOLDS, length, now, controls.thread_quota);
}

/* Divide the wait that ends into its blocked and runnable parts, and give each its sampling weight.
 *
 * Between a wake-up and the run queue, an idle CPU must be woken, which in a virtual machine takes
 * longer than many a wait. That is no shortage of CPUs. As in the scheduler's statistics, it counts
 * as blocked time, and only the time on the queue as runnable. */
INLINE void wait_end(struct task_struct *task, struct thread_state *state, __u64 stamp, __u64 now,
                     struct wait_part *blocked, struct wait_part *runnable) {
    runnable->length = time_since(state->runnable_since, now);
    if (state->sleep_state != TASK_RUNNING && bpf_core_field_exists(task->sched_info))
        runnable->length =
            min_u64(runnable->length, task_run_delay(task) - state->run_delay_before);
    else if ((stamp & PHASE_MASK) == PHASE_BLOCKED)
        runnable->length = 0;
    runnable->began = now - runnable->length;
    blocked->began = state->began;
    blocked->length = time_since(state->began, runnable->began);

    /* The same, less what sweeps have credited. */
    __u64 since_stamp = time_since(stamp, now);
    __u64 runnable_ns = min_u64(runnable->length, since_stamp);
    __u64 blocked_ns = state->slept_ns + since_stamp - runnable_ns;
    state->runnable_ns += runnable_ns;
    state->blocked_ns += blocked_ns;

    __u64 blocked_flags = stamp, runnable_flags = 0;
    if ((stamp & PHASE_MASK) == PHASE_RUNNABLE) {
        blocked_flags = state->sleep_flags;
        runnable_flags = stamp;
        __u32 latency = min_u64(since_stamp - runnable_ns, HOOK_DELAY_MAX_NS);
        __u32 decayed = state->wake_latency_ns - state->wake_latency_ns / 4;
        state->wake_latency_ns = latency > decayed ? latency : decayed;
    }
    estimator_review(&state->estimator, now, controls.thread_quota);
    if (state->estimator.level > state->peak_level)
        state->peak_level = state->estimator.level;
    blocked->weight = wait_weigh(state, blocked_ns, blocked_flags, now);
    runnable->weight = wait_weigh(state, runnable_ns, runnable_flags, now);
}

INLINE void wait_record(struct scratch *scratch, enum count_kind kind, const struct wait_part *part,
                        __u64 weight) {
    if (!weight)
        return;
    __u64 length = part->length ?: 1;
    scratch->key.kind = kind;
    scratch->value.total = weight;
    scratch->value.events = weight > length ? weight * EVENT_UNIT / length : EVENT_UNIT;
    scratch->value.events_variance = events_variance(scratch->value.events);
    scratch->value.longest_ns = length;
    scratch->value.longest_start = part->began;
    count_add(scratch);
}

/* The stacks are in scratch->key.stacks. */
INLINE void wait_record_parts(struct scratch *scratch, struct task_struct *task,
                              const struct thread_state *state, const struct wait_part *blocked,
                              const struct wait_part *runnable) {
    struct count_key *key = &scratch->key;
    key->waker = (struct thread_stacks){0};
    if (state->has_waker)
        key->waker = state->waker;
    wait_describe_sleep(task, state->sleep_state, &key->wait);
    wait_describe_call(task, &scratch->walk.saved, &key->wait);
    wait_record(scratch, COUNT_BLOCKED, blocked, blocked->weight);
    if (!runnable->weight)
        return;

    key->waker = (struct thread_stacks){0};
    key->wait.state = 'R';
    key->wait.flags = 0;
    __u64 throttled = throttling_end(&state->throttling, task, state->sleep_state != TASK_RUNNING);
    throttled = throttled_part(runnable->weight, throttled, runnable->length);
    wait_record(scratch, COUNT_THROTTLED, runnable, throttled);
    wait_record(scratch, COUNT_RUNQUEUE, runnable, runnable->weight - throttled);
}

INLINE void sleeper_send(__u32 tid, __u64 switches, __u64 user_stack, __u32 owner, __u32 end) {
    struct sleeper_event event = {EVENT_SLEEPER, tid, switches, user_stack, owner, end};
    event_send(&event, sizeof(event), false);
}

INLINE void resume(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = thread_state_of(task);
    if (!state)
        return;
    bool switched = state->switches != task_switches(task);
    if ((state->stamp & PHASE_MASK) == PHASE_RUNNING && !switched)
        return; /* the scheduler has chosen the same task again */

    __u64 now = now_for_stamp();
    __u64 stamp = __sync_lock_test_and_set(&state->stamp, now | PHASE_RUNNING);
    if (switched || (stamp & PHASE_MASK) < PHASE_RUNNABLE) { /* its switch out was not seen */
        if ((stamp & PHASE_MASK) != PHASE_UNKNOWN)
            count_loss(LOSS_STALE_STAMP);
        state->switches = task_switches(task);
        state->run_before = task->se.sum_exec_runtime;
        return;
    }

    struct wait_part blocked, runnable;
    wait_end(task, state, stamp, now, &blocked, &runnable);
    __u64 flags = stamp | state->sleep_flags;
    bool recorded = blocked.weight || runnable.weight;
    if (!recorded && !(flags & STAMP_REPORTED))
        return;
    struct cpu_state *cpu = this_cpu();
    struct scratch *scratch = scratch_get(SCRATCH_RESUME);
    if (!cpu || !scratch || !task_in_scope(task))
        return;

    /* A walk that only a query wants takes nothing from the recording's budget. */
    struct thread_stacks *stacks = &scratch->key.stacks;
    stacks->thread = thread_take(scratch, task);
    stacks->user_stack = wait_user_stack_take(scratch, task, recorded);
    /* The thread may have woken before the daemon could read that stack. */
    if (flags & STAMP_REPORTED)
        sleeper_send(task->pid, state->switches, stacks->user_stack, 0, WALK_WHOLE);
    if (!recorded)
        return;

    stacks->kernel_stack = kernel_stack_take(context, &scratch->walk);
    wait_record_parts(scratch, task, state, &blocked, &runnable);
    if (!(flags & STAMP_CREDITED))
        cpu->waits_recorded++;
    throttling_find_groups(&state->throttling, address_of(task));
}
