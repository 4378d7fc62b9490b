/* What a waiting thread's state and registers say of its wait. */
#pragma once

#include "bpf/base/restart.h"
#include "bpf/base/scope.h"
#include "bpf/targets/futex.h"

/* `state` is the task's while it slept. */
INLINE void wait_describe_sleep(struct task_struct *task, __u32 state, struct wait_detail *wait) {
    if (task_is_held(task, state))
        wait->state = STATE_HELD;
    else if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
        wait->state = 'T';
    else if (state & (TASK_NOLOAD | TASK_PARKED))
        wait->state = 'I';
    else
        wait->state = state & TASK_UNINTERRUPTIBLE ? 'D' : 'S';
    wait->flags = READ_FIELD(task, in_iowait) ? WAIT_IO : 0;
    if (bpf_core_field_exists(task->in_memstall) && READ_FIELD(task, in_memstall))
        wait->flags |= WAIT_MEMSTALL;
}

/* From the task's registers, which tell the system call even during exec and exit. */
INLINE void wait_describe_call(struct task_struct *task, const struct saved_registers *saved,
                               struct wait_detail *wait) {
    bool in_call = saved->ip && saved->syscall <= 0x7fff && !registers_are_32_bit(saved);
    wait->syscall = (__s16)(in_call ? saved->syscall : -1);
    wait->flags |=
        futex_flags_in_thread(saved, task->TASK_THREAD_POINTER, (__u64)task->clear_child_tid);
}

/* Of the wait from which the task has just resumed. */
INLINE bool wait_may_be_poll(struct task_struct *task) {
    struct saved_registers saved;
    registers_read(task, (void *)bpf_task_pt_regs(task), &saved);
    switch (saved.syscall) {
    // clang-format off
    case __NR_poll: case __NR_ppoll: case __NR_select: case __NR_pselect6: case __NR_io_uring_enter:
    case __NR_epoll_wait: case __NR_epoll_pwait: case __NR_epoll_pwait2:
    case __NR_io_getevents: case __NR_io_pgetevents:
        // clang-format on
        return true;
    default:
        return registers_are_32_bit(&saved);
    }
}

/* Where and with what priority the thread may run. The rest of the record is cleared. */
INLINE void wait_describe_cpus(struct task_struct *task, struct count_time *time) {
    bool is_niced = task->static_prio > DEFAULT_PRIO || task->policy == SCHED_IDLE;
    *time = (struct count_time){
        .cpu = task->thread_info.cpu, .is_niced = is_niced, .cpus_allowed = task->nr_cpus_allowed};
}
