/* What the scheduler knows anyway: its clock, and its counts for a thread. Reading them takes no
 * call, where reading a clock takes several. */
#pragma once

#include "bpf/base/cpus.h"
#include "bpf/sched/timeline.h"

/* How long a CPU trusts its offset between the clocks, which drift apart. */
#define CLOCK_OFFSET_LIFE_NS 1000000

/* Without CONFIG_SCHED_INFO or CONFIG_FAIR_GROUP_SCHED, CLOCK_MONOTONIC stands in for the clock. */
INLINE bool scheduler_is_readable(void) {
    return bpf_core_field_exists(struct task_struct, sched_info.last_arrival) &&
           bpf_core_field_exists(struct cfs_rq, rq);
}

INLINE struct rq *task_run_queue(const struct task_struct *task) {
    return task->se.cfs_rq->rq;
}

/* Where the kernel does not count queued time, `now` stands in, so that the wake-up bounds it. */
INLINE struct scheduled task_scheduled(const struct task_struct *task, __u64 now) {
    __u32 sleeps = task->nvcsw;
    return (struct scheduled){task->se.sum_exec_runtime,
                              scheduler_is_readable() ? task->sched_info.run_delay : now,
                              sleeps + task->nivcsw, sleeps};
}

/* What a task that is on a run queue has yet to have added to its queued time. */
INLINE __u64 scheduler_queued_so_far(const struct task_struct *task, __u64 now) {
    __u64 since = scheduler_is_readable() ? task->sched_info.last_queued : 0;
    return since ? time_since(since, now) : 0;
}

/* Whether the queued time of a task that is being woken will include some of its sleep. Since
 * Linux 6.12 a sleeper may stay on its queue for a while, and counts as queued if it is moved. */
INLINE bool scheduler_miscounts_sleep(const struct task_struct *task) {
    return !scheduler_is_readable() || task->sched_info.last_queued;
}

/* `time` is that of the current task's arrival on this CPU. */
INLINE struct moment scheduler_moment(struct cpu_state *cpu, __u64 time) {
    if (!scheduler_is_readable())
        return (struct moment){bpf_ktime_get_ns(), 0};
    if (RARELY(time - cpu->clock_offset_at > CLOCK_OFFSET_LIFE_NS)) {
        __u64 ticks = ticks_ns(), monotonic = bpf_ktime_get_ns();
        cpu->clock_offset = monotonic - time;
        cpu->clock_offset_at = time;
        /* Ticks start far ahead of CLOCK_MONOTONIC, and are furthest ahead just after each. */
        cpu->ticks_lead = later_of(cpu->ticks_lead, ticks - monotonic);
    }
    return (struct moment){time, cpu->clock_offset};
}

/* A time that has not come yet, with no call: that of the next tick. Ticks are ahead of the
 * scheduler's clock by `ticks_lead`. Their count stalls while a hypervisor holds up the CPU that
 * keeps it, but then this CPU's own tick has moved its clock past that time. */
INLINE __u64 scheduler_time_at_most(__u64 ticks_lead) {
    if (!scheduler_is_readable())
        return bpf_ktime_get_ns();
    __u64 own = task_run_queue(bpf_get_current_task_btf())->clock;
    __u64 next_tick = ticks_ns() - ticks_lead + settings.tick_ns;
    return RARELY(time_since(next_tick, own)) ? own + settings.tick_ns : next_tick;
}

/* The last time that the scheduler has taken on this CPU, which is at most a tick ago, or a second
 * on a CPU without ticks. */
INLINE struct moment scheduler_now(void) {
    __u64 monotonic = bpf_ktime_get_ns(), time = monotonic;
    if (scheduler_is_readable())
        time = task_run_queue(bpf_get_current_task_btf())->clock;
    return (struct moment){time, monotonic - time};
}

/* The time of a task's CPU that no task was charged for: what a hypervisor took, and what
 * interrupts took if the kernel counts them apart. */
INLINE __u64 scheduler_uncharged_ns(const struct task_struct *task) {
    if (!scheduler_is_readable())
        return 0;
    const struct rq *queue = task_run_queue(task);
    return queue->clock - queue->clock_task;
}

/* Whether the current task's own fields have the time of its arrival, and nothing has gone
 * uncharged on its CPU since the arrival before. They are quicker to read than the run queue's.
 *
 * The kernel notes no arrival for a task that was preempted when it was about to sleep, nor for the
 * idle task. Neither then passes this test. */
INLINE bool scheduler_arrival_is_plain(const struct cpu_state *cpu,
                                       const struct task_struct *task) {
    return task->sched_info.last_arrival - task->se.exec_start == cpu->uncharged_ns;
}
