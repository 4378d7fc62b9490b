/* What is particular to x86-64, apart from the register numbers in unwind_table.h. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* The kernel's struct pt_regs, whose layout is part of the ptrace ABI. */
struct saved_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 syscall; /* -1 after an interrupt or a fault */
    __u64 ip, cs, flags, sp, ss;
};

#define SEGMENT_USER_32 0x23
#define SYSCALL_SIGRETURN 15
#define SYSCALL_CLONE 56
#define SYSCALL_FUTEX 202
#define SYSCALL_CLONE3 435

#define KERNEL_TEXT_START 0xffffffff80000000ULL
#define CALL_OPCODE 0xe8
#define CALL_INSTRUCTION_BYTES 5
#define STACK_ALIGNMENT 16 /* of rsp before a call */

/* How far rsp is below the CFA at the instructions of a frame-pointer function at which rbp is
 * still, or again, the caller's; else 0. `code` has the next four bytes, the first one lowest. */
static inline int depth_outside_frame(__u32 code) {
    bool pushes_bp = (code & 0xff) == 0x55;
    __u32 next = pushes_bp ? code >> 8 : code & 0xffffff;
    if (next == 0xe58948 || next == 0xec8b48) /* mov %rsp, %rbp, in either encoding */
        return pushes_bp ? 8 : 16;
    return (code & 0xfe) == 0xc2 ? 8 : 0; /* ret */
}

/* In a ucontext, the registers start after five words: r8 to r15, then these. */
#define UCONTEXT_REGISTERS_OFFSET 40
#define UCONTEXT_IP_INDEX 16
/* A hexadecimal digit for each of its registers, lowest first: the DWARF number. */
#define UCONTEXT_REGISTER_NUMBERS 0x72013645fedcba98ULL

/* From the thread pointer, where the C libraries keep what pthread_setspecific() was given: glibc
 * the values of the first keys, each after a sequence number; musl the address of an array. */
#define THREAD_KEYS_INLINE 32
#define GLIBC_THREAD_VALUE_OFFSET(key) (0x318 + 16 * (key))
#define MUSL_THREAD_VALUES_OFFSET 0x80

static inline bool registers_are_32_bit(const struct saved_registers *saved) {
    return (saved->cs & 0xffff) == SEGMENT_USER_32;
}

/* A thread that has yet to return from clone() is at its parent's instruction, on an empty stack.
 */
static inline bool registers_are_of_new_thread(const struct saved_registers *saved) {
    bool own_stack =
        saved->syscall == SYSCALL_CLONE3 || (saved->syscall == SYSCALL_CLONE && saved->si);
    return own_stack && saved->ax == 0;
}

static inline void registers_by_dwarf_number(const struct saved_registers *saved, __u64 *ret) {
    ret[0] = saved->ax, ret[1] = saved->dx, ret[2] = saved->cx, ret[3] = saved->bx;
    ret[4] = saved->si, ret[5] = saved->di, ret[6] = saved->bp, ret[7] = saved->sp;
    ret[8] = saved->r8, ret[9] = saved->r9, ret[10] = saved->r10, ret[11] = saved->r11;
    ret[12] = saved->r12, ret[13] = saved->r13, ret[14] = saved->r14, ret[15] = saved->r15;
}

/* The first four arguments of the system call in progress. */
static inline __u64 syscall_argument(const struct saved_registers *saved, int index) {
    return index == 0 ? saved->di : index == 1 ? saved->si : index == 2 ? saved->dx : saved->r10;
}
