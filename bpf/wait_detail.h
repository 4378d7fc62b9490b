/* What a waiting thread's state and registers say of its wait. */
#pragma once

#include "bpf/maps.h"

#define FUTEX_COMMAND(operation) ((operation)&0x7f)
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_LOCK_PI2 13
#define FUTEX_CONTENDED 2
#define FUTEX_WAITERS 0x80000000U

#define GLIBC_RWLOCK_WRITTEN 3
#define RUST_RWLOCK_READERS_WAITING 0x40000000U

/* `state` is the task's while it slept. */
INLINE void wait_describe_sleep(struct task_struct *task, __u32 state, struct wait_detail *wait) {
    if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
        wait->state = 'T';
    else if (state & (TASK_NOLOAD | TASK_PARKED))
        wait->state = 'I';
    else
        wait->state = state & TASK_UNINTERRUPTIBLE ? 'D' : 'S';
    wait->flags = READ_FIELD(task, in_iowait) ? WAIT_IO : 0;
    if (bpf_core_field_exists(task->in_memstall) && READ_FIELD(task, in_memstall))
        wait->flags |= WAIT_MEMSTALL;
}

/* What a futex call's arguments say of its purpose, as enum wait_flag. */
INLINE __u8 futex_flags(const struct saved_registers *saved) {
    __u32 command = FUTEX_COMMAND(syscall_argument(saved, 1)), value = syscall_argument(saved, 2);
    if (saved->syscall != SYSCALL_FUTEX || registers_are_32_bit(saved) || value == ~0U)
        return 0;
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
        (command == FUTEX_WAIT && (value == FUTEX_CONTENDED || value > FUTEX_WAITERS)))
        return WAIT_MUTEX;
    if (command == FUTEX_WAIT_BITSET &&
        (value == FUTEX_CONTENDED || value == GLIBC_RWLOCK_WRITTEN ||
         value & RUST_RWLOCK_READERS_WAITING))
        return WAIT_LOCK_LIKE;
    return 0;
}

/* From the task's registers, which tell the system call even during exec and exit. */
INLINE void wait_describe_call(struct task_struct *task, struct saved_registers *saved,
                               struct wait_detail *wait) {
    bpf_probe_read_kernel(saved, sizeof(*saved), (void *)bpf_task_pt_regs(task));
    bool in_call = saved->ip && saved->syscall <= 0x7fff && !registers_are_32_bit(saved);
    wait->syscall = (__s16)(in_call ? saved->syscall : -1);
    wait->flags |= futex_flags(saved);
}
