/* What a futex call's arguments suggest about its purpose. It also compiles for the host.
 *
 * A condition's futex is often a counter, which passes through every value. So these tests are as
 * narrow as the libraries allow, and the daemon also asks whose code made the call. */
#pragma once

#include "bpf/abi/counts.h"
#include "bpf/arch/arch.h"
#include "bpf/base/compiler.h"

#define FUTEX_COMMAND(operation) ((operation)&0x7f)
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_LOCK_PI2 13
#define FUTEX_PRIVATE 0x80
#define FUTEX_CLOCK_REALTIME 0x100
#define FUTEX_WAITERS 0x80000000U
#define FUTEX_TID_LIMIT (1U << 22)

#define MUTEX_CONTENDED 2
#define GLIBC_RWLOCK_WRITTEN 3
#define GLIBC_THREAD_BYTES_MAX 4096
#define GLIBC_THREAD_ALIGNMENT 64
#define RUST_RWLOCK_WRITTEN_AND_AWAITED 0x7fffffffU
#define RUST_RWLOCK_AWAITED_BY_BOTH 0xc0000000U /* plus the number of readers */

/* Returns an enum wait_flag, judged by the arguments alone. */
INLINE __u8 futex_flags(const struct saved_registers *saved) {
    if (saved->syscall != SYSCALL_FUTEX || registers_are_32_bit(saved))
        return 0;
    __u32 operation = syscall_argument(saved, 1), command = FUTEX_COMMAND(operation);
    __u32 value = syscall_argument(saved, 2);
    bool timed = syscall_argument(saved, 3);
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
        return WAIT_MUTEX;
    /* A robust mutex holds its owner's tid, and its futex is never private. */
    bool robust = !(operation & FUTEX_PRIVATE) && value - FUTEX_WAITERS - 1 < FUTEX_TID_LIMIT;
    if (command == FUTEX_WAIT)
        return (value == MUTEX_CONTENDED && !timed) || robust ? WAIT_MUTEX : 0;
    if (command != FUTEX_WAIT_BITSET)
        return 0;
    /* glibc names the real-time clock even without a deadline. */
    if (timed || operation & FUTEX_CLOCK_REALTIME)
        return value == MUTEX_CONTENDED || value == GLIBC_RWLOCK_WRITTEN || robust ? WAIT_LOCK_LIKE
                                                                                   : 0;
    bool rust = value == MUTEX_CONTENDED || value == RUST_RWLOCK_WRITTEN_AND_AWAITED ||
                value - RUST_RWLOCK_AWAITED_BY_BOTH < FUTEX_TID_LIMIT;
    return rust && operation & FUTEX_PRIVATE ? WAIT_RUST_LOCK : 0;
}

/* The same for a thread whose exit the kernel reports at the address `exit_word`.
 *
 * glibc keeps that word in the descriptor at the thread pointer, and other libraries do not. That
 * matters since musl waits for conditions and threads with the arguments of glibc's mutex.
 *
 * glibc joins a thread by a wait on that thread's word, which is never private and never zero. Its
 * value is the tid or, from glibc 2.43, the 2 of a mutex. */
INLINE __u8 futex_flags_in_thread(const struct saved_registers *saved, __u64 thread_pointer,
                                  __u64 exit_word) {
    __u8 flags = futex_flags(saved);
    if (!exit_word || exit_word - thread_pointer >= GLIBC_THREAD_BYTES_MAX)
        return flags & WAIT_RUST_LOCK;
    __u32 operation = syscall_argument(saved, 1), value = syscall_argument(saved, 2);
    bool join = saved->syscall == SYSCALL_FUTEX && !registers_are_32_bit(saved) &&
                (operation & ~FUTEX_CLOCK_REALTIME) == FUTEX_WAIT_BITSET &&
                value - 1 < FUTEX_TID_LIMIT &&
                (syscall_argument(saved, 0) - exit_word) % GLIBC_THREAD_ALIGNMENT == 0;
    return join ? WAIT_JOIN : flags;
}
