/* A thread's run time leaves out what a hypervisor or interrupts took while it had the CPU. Unless
 * that is added back, it passes for the start of the thread's next wait.
 *
 * The amount is known when the next task arrives on that CPU, which leaves a note of it in the slot
 * of the thread that has left. A note is one word, with a tag that names the run, so one that is
 * late or overwritten is only missed. */
#pragma once

#include "bpf/sched/scheduler.h"
#include "bpf/sched/thread_state.h"

#define STOLEN_TAG_BITS 20

INLINE __u32 stolen_tag(__u64 number, __u32 switches) {
    return (number / 64 + switches) % (1U << STOLEN_TAG_BITS);
}

/* A task has arrived on this CPU, so the run before has ended. */
INLINE void stolen_note(struct cpu_state *cpu, struct task_struct *arrived, __u32 switches) {
    if (RARELY(scheduler_uncharged_guess(arrived) != cpu->uncharged_ns)) {
        __u64 uncharged_ns = scheduler_uncharged_ns(arrived), number = cpu->running;
        __u64 stolen_ns = time_since(cpu->uncharged_ns, uncharged_ns);
        struct thread_slot *slot = stolen_ns ? thread_slot_at(number) : NULL;
        if (slot)
            *thread_slot_note(slot, number) =
                stolen_ns << STOLEN_TAG_BITS | stolen_tag(number, cpu->running_switches);
        cpu->uncharged_ns = uncharged_ns;
    }
    cpu->running = task_number(arrived);
    cpu->running_switches = switches;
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
