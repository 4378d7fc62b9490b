/* What is particular to x86-64. arch.h lists what a port must supply. */
#pragma once

#include <asm/unistd_64.h>
#include <linux/types.h>
#include <stdbool.h>

/* The kernel's struct pt_regs, whose layout is part of the ptrace ABI. */
struct saved_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 syscall; /* -1 after an interrupt or a fault */
    __u64 ip, cs, flags, sp, ss;
};

#define REGISTERS_ALL 0xffffU /* a bit for each DWARF number */
#define SEGMENT_USER_32 0x23
#define SYSCALL_SIGRETURN 15
#define SYSCALL_CLONE 56
#define SYSCALL_FUTEX 202
#define SYSCALL_CLONE3 435

#define RETURN_ADDRESS_BYTES 8 /* that a call pushes */
#define FRAME_RECORD_BYTES 16  /* from where a frame pointer points up to the CFA */
#define STACK_ALIGNMENT 16     /* of rsp before a call */
#define PLT_ENTRY_BYTES 16
#define PLT_PUSH_BYTES 8 /* that an entry pushes before it jumps to the loader */

/* How far rsp is below the CFA at the instructions of a frame-pointer function at which rbp is
 * still, or again, the caller's; else 0. `code` has the next four bytes, the first one lowest. */
static inline int depth_outside_frame(__u32 code) {
    bool pushes_bp = (code & 0xff) == 0x55;
    __u32 next = pushes_bp ? code >> 8 : code & 0xffffff;
    if (next == 0xe58948 || next == 0xec8b48) /* mov %rsp, %rbp, in either encoding */
        return pushes_bp ? 8 : 16;
    return (code & 0xfe) == 0xc2 ? 8 : 0; /* ret */
}

/* From the eight bytes before a return address: the callee, `unknown` if it came from a register,
 * or 0 if they end in no call. */
static inline __u64 call_before(__u64 before, __u64 return_address, __u64 unknown) {
    if ((before >> 24 & 0xff) == 0xe8)
        return return_address + (__s32)(before >> 32);
    return (before >> 48 & 0xfdff) == 0xd0ff ? unknown : 0; /* rax or r10 */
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
/* Where both keep the address of the vector that has each module's block of thread-local data. */
#define THREAD_MODULES_OFFSET 8

/* The buffer of __builtin_setjmp(). Code that is ready for a shadow stack has that one's pointer
 * in the place of the stack pointer, and the stack pointer in the next word. */
#define BUILTIN_JUMP_BYTES 40
#define BUILTIN_JUMP_BP 0
#define BUILTIN_JUMP_IP 8
#define BUILTIN_JUMP_SP 16

/* That of glibc's setjmp(), which scrambles these with a word at the thread pointer. */
#define GLIBC_JUMP_BYTES 200
#define GLIBC_JUMP_BP 8
#define GLIBC_JUMP_IP 56
#define GLIBC_JUMP_SP 48
#define GLIBC_POINTER_GUARD_OFFSET 0x30

static inline __u64 glibc_unscramble(__u64 word, __u64 guard) {
    return (word >> 17 | word << 47) ^ guard;
}

static inline bool registers_are_of_user_mode(const volatile struct saved_registers *saved) {
    return saved->cs & 3;
}

static inline void registers_assume_64_bit(struct saved_registers *saved) {
    saved->cs = 0;
}

static inline bool registers_are_32_bit(const struct saved_registers *saved) {
    return (saved->cs & 0xffff) == SEGMENT_USER_32;
}

/* A thread still returning from clone() is at its parent's instruction, on an empty stack. */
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

/* Where PHP's interpreter, as GCC compiles it, has the opcode that it is running. */
static inline __u64 registers_php_opcode(const struct saved_registers *saved) {
    return saved->r15;
}

/* The first four arguments of the system call in progress. */
static inline __u64 syscall_argument(const struct saved_registers *saved, int index) {
    return index == 0 ? saved->di : index == 1 ? saved->si : index == 2 ? saved->dx : saved->r10;
}

/* The fifth, which only mmap() needs. */
static inline __u32 mmap_descriptor(const struct saved_registers *saved) {
    return saved->r8;
}

/* The first three arguments of a function, at its first instruction. */
static inline __u64 function_argument(const volatile struct saved_registers *saved, int index) {
    return index == 0 ? saved->di : index == 1 ? saved->si : saved->dx;
}

/* Once it has returned. */
static inline __u64 function_result(const volatile struct saved_registers *saved) {
    return saved->ax;
}

/* The kernel */

#define PAGE_SHIFT 12
#define KERNEL_TEXT_START 0xffffffff80000000ULL

/* From Linux 6.11, the trampoline of a probed return pushes three words and makes a system call,
 * which leaves the return address in the first. How far rsp is below the CFA at each offset that
 * follows that call; else 0. */
#define TRAMPOLINE_DEPTH_MAX 24
static inline __u64 trampoline_depth_after_call(__u64 offset) {
    return offset == 13 ? 24 : offset == 15 ? 16 : offset == 16 ? 8 : 0;
}

/* The bytes before a return address. */
struct __attribute__((packed)) call_instruction {
    __u8 opcode;
    __s32 distance;
};

static inline bool call_is_direct(const struct call_instruction *call) {
    return call->opcode == 0xe8;
}

static inline __u64 call_target(const struct call_instruction *call, __u64 return_address) {
    return return_address + call->distance;
}

#ifdef __bpf__
struct __attribute__((preserve_access_index)) thread_struct {
    unsigned long sp, fsbase;
};

struct __attribute__((preserve_access_index)) inactive_task_frame {
    unsigned long ret_addr;
};

#define TASK_THREAD_POINTER thread.fsbase /* a member of task_struct */

/* The frame in which the context switch left a task, and where the task will resume. */
#define SWITCH_FRAME(task) ((task)->thread.sp)
#define SWITCH_FRAME_IP(frame) BPF_CORE_READ((struct inactive_task_frame *)(frame), ret_addr)
#define SWITCH_FRAME_SP(frame) ((frame) + bpf_core_type_size(struct inactive_task_frame))
#endif
