/* What the indexer needs to know of a processor. So far there is only x86-64, in x86/.
 *
 * A port supplies these constants, and a folder that defines the functions below. Only the
 * constants and arch_read_stubs() are needed for code with DWARF unwind information; the other
 * functions may begin by finding nothing, and the stacks that they would complete are truncated.
 *
 * These assumptions are outside this folder, and a port must check each:
 *
 *   cfi_program.c   The columns that are kept (those of bpf/abi/unwind_table.h), and the DWARF
 *                   expressions that are recognised: a PLT's, and a realigned stack's.
 *   rows.h          A call pushes its return address, and a frame pointer is saved just below it.
 *   golang.c        The same of Go's frames; the size of an instruction in its table's header; and
 *                   the names of its entry points.
 *   processes/goroutine_reader.c   Where Go keeps a return address and a first argument.
 *   binary.c        Files are 64-bit and little-endian.
 *   sandbox.c       The system calls that the C library makes.
 *
 * The BPF programs' list is in bpf/arch/arch.h. */
#pragma once

#include "index/job.h"
#include "indexer/functions.h"

#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define ARCH_RELOCATION_IRELATIVE R_X86_64_IRELATIVE
#define ARCH_RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define ARCH_RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT
#define ARCH_REGISTER_IP 16 /* DWARF's number */
#define ARCH_UCONTEXT_SP uc_mcontext.gregs[REG_RSP]

/* Add the stubs of one PLT section. `slots` has the name for each address in the GOT. */
void arch_read_stubs(struct functions *functions, struct section section,
                     const struct table *slots);

/* Whether a region from .eh_frame claims that the stack pointer never moves, in code that moves it.
 * Assembly often opens and closes its unwind information with nothing between. */
bool arch_region_omits_frame(const struct rows *rows, const struct region *region);

/* Add the trampolines that signal handlers return to. In musl and Go they can be recognised only by
 * their instructions. */
void arch_read_sigreturns(struct rows *rows);

/* Mark the entry point as a root, and derive rows from the instructions that still have none. */
void arch_derive_rows(struct rows *rows, const struct functions *functions);

/* The addresses of the first constants and variables that some code refers to; returns how many. */
size_t arch_data_references(const struct binary *binary, struct range code, uint64_t *addresses,
                            size_t most);

/* For a Go function whose frame first becomes `depth` bytes at `address`: the end of the
 * instruction that saves the frame pointer just below the return address, or 0 if there is none. */
uint64_t arch_go_frame_pointer_saved(const struct binary *binary, uint64_t address, int32_t depth);
/* The end of the first instruction that moves the stack pointer in a way that Go's table omits. */
uint64_t arch_go_stack_switched(const struct binary *binary, struct range code);

/* For the code of a function. */
struct probe_place arch_probe_place(struct cursor code);
