/* A thread's counters: for the sweep, and a last time when it has died.
 *
 * A thread can run and wait for seconds after the last tracepoint of its exit, and no hook sees its
 * last switch. So a CPU keeps the totals of an exiting thread for as long as it runs it, and the
 * next task to arrive there sends them if the thread is dead by then. */
#pragma once

#include "bpf/base/scope.h"
#include "bpf/sample/threads.h"
#include "bpf/sched/thread_state.h"

INLINE void thread_totals_take(struct scratch *scratch, struct task_struct *task,
                               const struct thread_state *state) {
    struct thread_totals *totals = &scratch->row.totals;
    totals->thread = thread_take(scratch, task);
    totals->started = task->start_time;
    totals->tid = task->pid;
    totals->wait_level = state->estimator.peak_level;
    totals->run_ns = task->se.sum_exec_runtime;
    totals->user_ticked_ns = task->utime;
    totals->system_ticked_ns = task->stime;
    totals->runnable_ns = state->timeline.runnable_ns;
    totals->blocked_ns = state->timeline.blocked_ns;
    totals->voluntary_switches = task->nvcsw;
    totals->involuntary_switches = task->nivcsw;
    totals->migrations = task->se.nr_migrations;
    totals->minor_faults = task->min_flt;
    totals->major_faults = task->maj_flt;
}

/* For the current task, when it begins to exit and whenever it resumes after that. */
INLINE void exit_prepare(struct cpu_state *cpu, struct task_struct *task,
                         const struct thread_state *state) {
    struct scratch *scratch = scratch_get(SCRATCH_EXIT);
    if (!scratch)
        return;
    if (task_in_scope(task))
        thread_totals_take(scratch, task, state);
    else
        scratch->row.totals.tid = 0;
    cpu->exiting = address_of(task);
    cpu->exiting_number = task_number(task);
}

/* The kernel frees a dead task only after this CPU has passed through the scheduler again. */
SUBPROGRAM int exit_finish(void) {
    struct cpu_state *cpu = this_cpu();
    struct scratch *scratch = scratch_get(SCRATCH_EXIT);
    if (!cpu || !scratch)
        return 0;
    struct task_struct *task = (void *)cpu->exiting;
    cpu->exiting = 0;
    if (BPF_CORE_READ(task, __state) != TASK_DEAD)
        return 0;
    thread_state_release(cpu->exiting_number);

    struct exit_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_EXIT;
    event.totals = scratch->row.totals;
    event.totals.run_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    event.totals.voluntary_switches++;
    if (event.totals.tid && event.totals.started == BPF_CORE_READ(task, start_time))
        event_send(&event, sizeof(event), false);
    return 0;
}
