/* A poll or a timed futex wait that a stop or a debugger has interrupted goes on in
 * restart_syscall(), with its arguments still in their registers. */
#pragma once

#include "bpf/base/kernel.h"

#define FUTEX_BITSET_MATCH_ANY 0xffffffffU

/* The kernel has a copy of some arguments, in a union. Their values tell which member is in use. */
SUBPROGRAM __u64 restarted_call(__u64 address, __u64 first, __u32 second, __u32 third) {
    struct task_struct *task = (void *)address;
    if (BPF_CORE_READ(task, restart_block.futex.bitset) == FUTEX_BITSET_MATCH_ANY &&
        (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) == first &&
        BPF_CORE_READ(task, restart_block.futex.val) == third)
        return __NR_futex;
    if (second && BPF_CORE_READ(task, restart_block.poll.nfds) == second &&
        (__u64)BPF_CORE_READ(task, restart_block.poll.ufds) == first)
        return __NR_poll;
    return __NR_restart_syscall;
}

/* Copy a task's user registers from `address`, with the number of the call that its program made.
 */
INLINE long registers_read(struct task_struct *task, const void *address,
                           struct saved_registers *ret) {
    long error = bpf_probe_read_kernel(ret, sizeof(*ret), address);
    if (RARELY(ret->syscall == __NR_restart_syscall))
        ret->syscall = restarted_call(address_of(task), syscall_argument(ret, 0),
                                      syscall_argument(ret, 1), syscall_argument(ret, 2));
    return error;
}
