/* A thread's run time leaves out what a hypervisor or interrupts took while it had the CPU. Unless
 * that is added back, it passes for the start of the thread's next wait.
 *
 * Each on-CPU sample adds back the amount so far. The rest is known when the next task arrives on
 * that CPU, which leaves a note of it in the slot of the thread that has left. A note is one word,
 * with a tag that names the run. If it comes late or is overwritten, the next wait is too long by
 * what was taken since the last sample. */
#pragma once

#include "bpf/sched/scheduler.h"
#include "bpf/sched/thread_state.h"

#define STOLEN_TAG_BITS 20

INLINE __u32 stolen_tag(__u64 number, __u32 switches) {
    return (number / 64 + switches) % (1U << STOLEN_TAG_BITS);
}

/* What has gone uncharged on this CPU since the last call. */
INLINE __u64 stolen_take(struct cpu_state *cpu, struct task_struct *current) {
    __u64 before = cpu->uncharged_ns;
    cpu->uncharged_ns = scheduler_uncharged_ns(current);
    return time_since(before, cpu->uncharged_ns);
}

INLINE bool cpu_is_in_run(const struct cpu_state *cpu, struct task_struct *task, __u32 switches) {
    return cpu->running == task_number(task) && cpu->running_switches == switches;
}

INLINE void cpu_begin_run(struct cpu_state *cpu, struct task_struct *task, __u32 switches) {
    cpu->running = task_number(task);
    cpu->running_switches = switches;
}

/* A task has arrived on this CPU, so the run before has ended. Returns when. */
INLINE __u64 cpu_end_run(struct cpu_state *cpu, struct task_struct *arrived) {
    if (!scheduler_is_readable())
        return 0;
    if (USUALLY(scheduler_arrival_is_plain(cpu, arrived)))
        return arrived->sched_info.last_arrival;
    __u64 stolen_ns = stolen_take(cpu, arrived), number = cpu->running;
    struct thread_slot *slot = stolen_ns ? thread_slot_at(number) : NULL;
    if (slot)
        *thread_slot_note(slot, number) =
            stolen_ns << STOLEN_TAG_BITS | stolen_tag(number, cpu->running_switches);
    return task_run_queue(arrived)->clock;
}

/* At a sample of a thread. Its run can be older than the hooks. */
INLINE void stolen_add_back(struct task_struct *task, struct timeline *timeline) {
    struct cpu_state *cpu = cpu_of_current(task);
    __u32 switches = task_switches(task);
    if (cpu && !cpu->running) {
        stolen_take(cpu, task);
        cpu_begin_run(cpu, task, switches);
    } else if (cpu && cpu_is_in_run(cpu, task, switches) && timeline->counts.switches == switches) {
        timeline->counts.run_ns -= stolen_take(cpu, task);
    }
}

/* When a thread that has switched once since its arrival left its CPU. */
INLINE __u64 thread_left(struct task_struct *task, struct thread thread) {
    const struct timeline *timeline = &thread.state->timeline;
    __u64 note = *thread.note;
    bool is_of_run =
        note % (1U << STOLEN_TAG_BITS) == stolen_tag(task_number(task), timeline->counts.switches);
    return timeline_left(timeline, task->se.sum_exec_runtime,
                         RARELY(is_of_run) ? note >> STOLEN_TAG_BITS : 0);
}
