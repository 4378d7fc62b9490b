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
    wait_describe_cpus(task, &row->where);
}

/* enum in include/linux/mm_types_task.h */
#define MM_FILEPAGES 0
#define MM_ANONPAGES 1
#define MM_SHMEMPAGES 3

/* Each CPU or thread keeps a small change to itself, and so a count can be below zero. */
#define RESIDENT_PAGES(mm, member)                                               \
    ({                                                                           \
        struct mm_struct___before_6_2 *older = (void *)(mm);                     \
        __s64 pages = bpf_core_field_exists(older->rss_stat.count)               \
                          ? BPF_CORE_READ(older, rss_stat.count[member].counter) \
                          : (mm)->rss_stat[member].count;                        \
        pages > 0 ? pages : 0;                                                   \
    })

/* The leader reports it, unless that has exited before the other threads. */
INLINE void sweep_measure(struct task_struct *task, struct resident_pages *resident) {
    struct mm_struct *mm = task->mm;
    if ((task->pid != task->tgid && !task->group_leader->exit_state) || !mm ||
        task->flags & PF_KTHREAD)
        return;
    resident->anonymous = RESIDENT_PAGES(mm, MM_ANONPAGES);
    resident->all =
        resident->anonymous + RESIDENT_PAGES(mm, MM_FILEPAGES) + RESIDENT_PAGES(mm, MM_SHMEMPAGES);
}

/* Start the timeline of a thread that has not arrived on a CPU since recording began, or whose
 * arrival was missed. A wait in progress counts from now. */
INLINE void sweep_stamp(struct task_struct *task, struct thread thread, __u64 stamp,
                        struct moment now, const struct sweep_row *row) {
    struct thread_state *state = thread.state;
    struct scheduled counts = task_scheduled(task, now.time);
    __u64 lost_ns = timeline_lost_ns(&state->timeline, stamp, thread_left(task, thread), now.time);
    /* If the thread still arrives before all this is written, its next wait counts as lost. */
    if (counts.switches != (__u32)row->switches || state->timeline.stamp != stamp ||
        (row->kind != COUNT_CPU && READ_FIELD(task, on_cpu)))
        return;
    if (row->kind != COUNT_CPU) {
        counts.switches--;
        counts.sleeps -= row->kind == COUNT_BLOCKED;
    } else if (scheduler_is_readable()) { /* its run time has been counted up to here */
        now.time = task->se.exec_start + scheduler_uncharged_ns(task);
    }
    timeline_begin(&state->timeline, now, &counts);
    state->wanted_from = 0;
    if (state->limited)
        throttling_note_wake_up(&state->throttling, task);
    __u64 begun = STAMP(now.time, STAMP_KNOWN);
    if (__sync_val_compare_and_swap(&state->timeline.stamp, stamp, begun) == stamp && stamp)
        waits_count_as_lost(task, state, lost_ns);
}

/* To its program, a thread's tries for a monitor are one wait, so a sweep must find it in progress
 * also as one try gives way to the next. That ends once the thread has lacked a CPU for long. */
INLINE bool sweep_finds_retrying(const struct thread_state *state, struct moment now) {
    __u64 woken = state->timeline.woken;
    return state->is_watching && state->is_retrying &&
           (!woken || time_since(woken, now.time + now.offset) < LONG_WAIT_NS);
}

/* Claim the wait up to now by compare-and-swap, and put it in the row, unless the stamp has
 * changed. A wait shorter than the threshold is left to be sampled when it ends, which spares
 * reading the stacks of threads that are about to run.
 *
 * The kernel counts a time of throttling only when it is over. So under a quota, a wait for the CPU
 * is credited only once it has outlasted the longest period. */
INLINE void sweep_claim(struct task_struct *task, struct thread thread, __u64 stamp,
                        struct moment now, struct sweep_row *row) {
    struct thread_state *state = thread.state;
    struct timeline *timeline = &state->timeline;
    bool is_asleep = row->kind == COUNT_BLOCKED;
    struct scheduled counts = task_scheduled(task, now.time);
    counts.queued_ns += scheduler_queued_so_far(task, now.time);
    struct wait_parts parts;
    timeline_divide(timeline, stamp, thread_left(task, thread), now, &counts, is_asleep, &parts);
    struct wait_part part = is_asleep ? parts.blocked : parts.runnable;
    __u64 length = part.uncredited_ns;
    row->wait_began = part.began;

    enum sweep_mode mode = controls.sweep_mode;
    bool limited = mode == SWEEP_CREDIT && !is_asleep && state->limited;
    __u64 shortest = limited ? QUOTA_PERIOD_MAX_NS : WAIT_THRESHOLD_NS;
    if (part.credited || mode == SWEEP_REPORT_ALL ||
        (is_asleep && sweep_finds_retrying(state, now)))
        shortest = 1;
    if (length < shortest)
        return;
    __u64 claimed = stamp;
    if (mode == SWEEP_CREDIT) {
        claimed = timeline_credit(timeline, &parts, is_asleep);
        state->wanted_from = 0;
    }
    if (__sync_val_compare_and_swap(&timeline->stamp, stamp, claimed | STAMP_REPORTED) != stamp)
        return;
    row->waited_ns = length;
    if (mode == SWEEP_CREDIT)
        timeline->arrived.offset = now.offset;
}

/* The throttled part of row->waited_ns, in proportion to the wait's finished periods of throttling,
 * if it has any. */
INLINE __u64 sweep_throttled_ns(const struct sweep_row *row, struct task_struct *task,
                                const struct thread_state *state) {
    __u64 throttled = throttling_end(&state->throttling, task, false);
    if (!throttled && row->kind == COUNT_THROTTLED)
        return row->waited_ns;
    return throttled_part(row->waited_ns, throttled, time_since(row->wait_began, row->swept_at));
}

/* The thread can wake at any moment, so it is described first and claimed last: if the claim
 * succeeds, the description was of that wait. */
INLINE void sweep_wait(struct scratch *scratch, struct task_struct *task, struct thread thread,
                       __u64 stamp, struct moment now) {
    struct thread_state *state = thread.state;
    struct sweep_row *row = &scratch->row;
    const struct scheduled *before = &state->timeline.counts;
    bool followed = stamp && (__u32)row->switches - before->switches == 1;
    __u32 task_state = task->__state;
    /* A thread can be preempted after it has set its state for a sleep. */
    bool preempted = followed && (__u32)task->nvcsw == before->sleeps;
    if (followed && !preempted && state->timeline.woken && sweep_finds_retrying(state, now))
        task_state = state->sleep_state;
    if (task_state == TASK_RUNNING || task_state == TASK_WAKING || preempted) {
        row->kind = task_is_throttled(&state->throttling, task) ? COUNT_THROTTLED : COUNT_RUNQUEUE;
    } else {
        row->kind = COUNT_BLOCKED;
        wait_describe_sleep(task, task_state, &row->wait);
    }
    if (task_read_registers(task, &scratch->walk.saved))
        row->registers = address_of((void *)bpf_task_pt_regs(task));
    wait_describe_call(task, &scratch->walk.saved, &row->wait);

    __u64 *slot = seen_slot(state->swept_kernel);
    bool is_known = state->swept_kernel && state->swept_switches == (__u32)row->switches && slot &&
                    *slot == state->swept_kernel;
    if (!is_known && controls.sweep_mode != SWEEP_COUNT) {
        state->swept_kernel = sleeper_kernel_stack_take(task, &scratch->walk);
        state->swept_switches = row->switches;
    }
    row->kernel_stack = state->swept_kernel;

    if (!followed)
        sweep_stamp(task, thread, stamp, now, row);
    else if (task_state != TASK_WAKING) /* no longer asleep, and on no run queue yet */
        sweep_claim(task, thread, stamp, now, row);
    if (row->kind != COUNT_BLOCKED)
        row->throttled_ns = sweep_throttled_ns(row, task, state);
}

INLINE bool sweep_leaves_out(struct task_struct *task, const struct timeline *timeline) {
    return controls.sweep_mode == SWEEP_COUNT && task->__state != TASK_RUNNING &&
           (timeline->stamp & (STAMP_CREDITED | STAMP_QUEUED)) == STAMP_CREDITED &&
           (__u32)task_switches(task) - timeline->counts.switches == 1 &&
           !READ_FIELD(task, on_cpu) && (task->pid != task->tgid || task->signal->nr_threads == 1);
}

/* Fill scratch->row; false for a thread that is not to be reported. */
INLINE bool sweep_thread(struct scratch *scratch, struct task_struct *task) {
    struct thread thread = thread_of(task);
    if ((thread.state && sweep_leaves_out(task, &thread.state->timeline)) || task->exit_state ||
        !task_in_scope(task))
        return false;
    if (!thread.state && thread_state_create(task))
        thread = thread_of(task);
    struct thread_state *state = thread.state;
    if (!state)
        return false;
    struct sweep_row *row = &scratch->row;
    __builtin_memset(row, 0, sizeof(*row));
    row->wait.state = 'R';
    /* In this order: if the thread is then on no CPU, its wait has lasted until now, and the hook
     * that wrote the stamp has finished. */
    struct moment now = scheduler_now();
    __u64 stamp = *(volatile __u64 *)&state->timeline.stamp;
    bool running = READ_FIELD(task, on_cpu);
    row->wait_began = row->swept_at = now.time + now.offset;
    sweep_identify(task, row);
    sweep_measure(task, &row->resident);
    thread_totals_take(scratch, task, state);
    if (controls.sweep_mode == SWEEP_CREDIT)
        state->estimator.peak_level = 0;
    if (!running) {
        sweep_wait(scratch, task, thread, stamp, now);
        return true;
    }

    row->kind = COUNT_CPU;
    if (stamp)
        row->wait_began = state->timeline.arrived.time + now.offset;
    else
        sweep_stamp(task, thread, stamp, now, row);
    row->kernel_stack = state->sampled.kernel_stack;
    row->sampled_user_stack = state->sampled.user_stack;
    return true;
}
