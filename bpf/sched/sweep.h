/* The sweep visits every thread, at a window's end and for a query. It reports the scheduler's
 * counts and the waits in progress. At a window's end it credits these, so that a thread which
 * never wakes shows in every window. */
#pragma once

#include "bpf/sched/sleeper_stack.h"
#include "bpf/sched/waits.h"

INLINE void sweep_identify(struct task_struct *task, struct sweep_row *row) {
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *innermost = pid_innermost(pid);
    row->task = (struct task_handle){(__u64)task, task->pid};
    row->pid = task->tgid;
    row->namespace_tid = BPF_CORE_READ(innermost, nr);
    row->pid_namespace = BPF_CORE_READ(pid, level) ? (__u64)BPF_CORE_READ(innermost, ns) : 0;
    row->switches = task_switches(task);
}

/* Stamp a thread that has not switched since recording began, or whose switch was missed. */
INLINE void sweep_stamp(struct task_struct *task, struct thread_state *state, __u64 stamp,
                        __u64 switches) {
    __u32 sleep_state = task->__state;
    __u64 now = now_for_stamp();
    __u64 phase = sleep_state == TASK_RUNNING ? PHASE_RUNNABLE : PHASE_BLOCKED;
    if (!READ_FIELD(task, on_cpu) && task_switches(task) == switches &&
        __sync_val_compare_and_swap(&state->stamp, stamp, now | phase) == stamp) {
        wait_begin(task, state, sleep_state, now);
        state->run_before = task->se.sum_exec_runtime;
    }
}

/* Claim the time since `stamp` by compare-and-swap, and return it; 0 if the stamp has changed. A
 * wait shorter than the threshold is left to
 * be sampled when it ends, which spares reading the stacks of threads that are about to run.
 *
 * The kernel counts a time of throttling only when it is over. So under a quota, a wait for the CPU
 * is credited only once it has outlasted the longest period. */
INLINE __u64 sweep_claim(struct thread_state *state, __u64 stamp, enum count_kind kind) {
    __u64 now = now_for_stamp(), length = time_since(stamp, now);
    enum sweep_mode mode = controls.sweep_mode;
    bool limited = mode == SWEEP_CREDIT && kind != COUNT_BLOCKED && state->throttling.groups[0];
    __u64 shortest = limited ? QUOTA_PERIOD_MAX_NS : WAIT_THRESHOLD_NS;
    if (length < shortest && !(stamp & STAMP_CREDITED) && mode != SWEEP_REPORT_ALL)
        return 0;
    __u64 claimed = stamp;
    if (mode == SWEEP_CREDIT)
        claimed = now | (kind == COUNT_BLOCKED ? PHASE_BLOCKED : PHASE_RUNNABLE) | STAMP_CREDITED;
    claimed |= STAMP_REPORTED;
    return __sync_val_compare_and_swap(&state->stamp, stamp, claimed) == stamp ? length : 0;
}

/* The throttled part of row->waited_ns, in proportion to the wait's finished periods of throttling,
 * if it has any. */
INLINE __u64 sweep_throttled_ns(const struct sweep_row *row, struct task_struct *task,
                                const struct thread_state *state) {
    __u64 throttled = throttling_end(&state->throttling, task, false);
    if (!throttled && row->kind == COUNT_THROTTLED)
        return row->waited_ns;
    return throttled_part(row->waited_ns, throttled, time_since(row->wait_began, now_for_stamp()));
}

/* The thread can wake at any moment, so it is described first and claimed last: if the claim
 * succeeds, the description was of that wait. */
INLINE void sweep_wait(struct scratch *scratch, struct task_struct *task,
                       struct thread_state *state) {
    struct sweep_row *row = &scratch->row;
    __u64 stamp = *(volatile __u64 *)&state->stamp;
    __u32 task_state = task->__state;
    if (task_state == TASK_RUNNING || (stamp & PHASE_MASK) == PHASE_RUNNABLE) {
        row->kind = task_is_throttled(&state->throttling, task) ? COUNT_THROTTLED : COUNT_RUNQUEUE;
    } else {
        row->kind = COUNT_BLOCKED;
        wait_describe_sleep(task, task_state, &row->wait);
    }
    wait_describe_call(task, &scratch->walk.saved, &row->wait);
    row->registers = task_user_registers(task);

    __u64 *slot = seen_slot(state->swept_kernel);
    if (controls.sweep_mode != SWEEP_COUNT &&
        (state->swept_switches != row->switches || !slot || *slot != state->swept_kernel ||
         !state->swept_kernel)) {
        state->swept_kernel = sleeper_kernel_stack_take(task, &scratch->walk);
        state->swept_switches = row->switches;
    }
    row->kernel_stack = state->swept_kernel;

    if ((stamp & PHASE_MASK) < PHASE_RUNNABLE || state->switches != row->switches)
        sweep_stamp(task, state, stamp, row->switches);
    else if (task_state != TASK_WAKING) /* no longer asleep, and on no run queue yet */
        row->waited_ns = sweep_claim(state, stamp, row->kind);
    row->wait_began = row->kind == COUNT_BLOCKED ? state->began : state->runnable_since;
    if (row->kind != COUNT_BLOCKED)
        row->throttled_ns = sweep_throttled_ns(row, task, state);
    if (controls.sweep_mode == SWEEP_CREDIT)
        state->asleep_switches = sweep_row_has_claimed_sleep(row) ? row->switches : 0;
}

INLINE bool sweep_leaves_out(struct task_struct *task, const struct thread_state *state) {
    return controls.sweep_mode == SWEEP_COUNT && task->__state != TASK_RUNNING &&
           !READ_FIELD(task, on_cpu) && state->asleep_switches &&
           state->asleep_switches == task_switches(task);
}

/* Fill scratch->row; false for a thread that is not to be reported. */
INLINE bool sweep_thread(struct scratch *scratch, struct task_struct *task) {
    if (task->exit_state || !task_in_scope(task))
        return false;
    struct thread_state *state = thread_state_of(task) ?: thread_state_create(task);
    if (!state || sweep_leaves_out(task, state))
        return false;
    struct sweep_row *row = &scratch->row;
    __builtin_memset(row, 0, sizeof(*row));
    row->wait.state = 'R';
    sweep_identify(task, row);
    thread_totals_take(scratch, task, state);
    if (controls.sweep_mode == SWEEP_CREDIT)
        state->peak_level = 0;

    if (READ_FIELD(task, on_cpu)) {
        row->kind = COUNT_CPU;
        row->wait_began = STAMP_TIME(state->stamp);
        row->kernel_stack = state->sampled.kernel_stack;
        row->sampled_user_stack = state->sampled.user_stack;
    } else {
        sweep_wait(scratch, task, state);
    }
    row->swept_at = bpf_ktime_get_ns();
    return true;
}
