/* Selects the processor's header. So far there is only x86-64's.
 *
 * A port supplies a header with the following. Unit tests compile it for the host too, except for
 * the kernel's structures.
 *
 *   registers      struct saved_registers (the kernel's pt_regs, with `ip`, `sp` and `syscall`),
 *                  the registers_*() functions, and REGISTERS_ALL
 *   system calls   SYSCALL_*, __NR_*, syscall_argument() and mmap_descriptor()
 *   functions      function_argument() and function_result()
 *   frames         RETURN_ADDRESS_BYTES, FRAME_RECORD_BYTES, STACK_ALIGNMENT, PLT_*,
 *                  depth_outside_frame() and call_before()
 *   signals        UCONTEXT_*
 *   C libraries    where glibc and musl keep thread-specific and thread-local data
 *   Ruby           the buffers of __builtin_setjmp() and of glibc's setjmp()
 *   HotSpot        a second header, with its registers, frames, prologues and epilogues
 *   the kernel     PAGE_SHIFT, KERNEL_TEXT_START, struct call_instruction and its two functions;
 *                  struct thread_struct, TASK_THREAD_POINTER and SWITCH_FRAME*
 *   uprobes        TRAMPOLINE_DEPTH_MAX and trampoline_depth_after_call()
 *
 * These assumptions are outside this folder, and a port must check each:
 *
 *   abi/unwind_table.h   The register numbers are x86-64's, and a rule restores only the stack
 *                        pointer, the frame pointer and one more register.
 *   abi/stacks.h         Every kernel address has its top two bits set.
 *   unwind/walk.h        A call pushes its return address, with no signature in it. With a link
 *                        register, leaves and prologues have that address in a register.
 *   unwind/uprobes.h     So does a probed function, whose return probes/allocations.h tells by the
 *                        stack pointer. Its caller is on top of the stack.
 *   runtimes/            So do the walkers of HotSpot and V8, and their frames have x86-64's slots.
 *                        Those of Python and Ruby take pthread_self() to be the thread pointer, and
 *                        Ruby's a pthread_mutex_t to have 40 bytes.
 *   runtimes/php.h       PHP's compiled code leaves the stack pointer as its interpreter has it.
 *   unwind/mappings.h    The size of a page is known when compiling.
 *   sched/, sample/      Stores become visible in order, between the hooks, the sweep and the
 *                        daemon. A weaker memory model needs barriers. A task's thread_info, with
 *                        its CPU, is inside its task_struct.
 *   targets/take.h       There are the calls poll, select and epoll_wait. Numbers are
 *                        little-endian.
 *   lookback.bpf.c       Interrupts run on a stack of their own.
 *
 * The indexer's list is in daemon/indexer/arch/arch.h. */
#pragma once

#include "bpf/arch/x86.h"
#include "bpf/arch/x86_hotspot.h"
