/* What the PHP walker and daemon/runtimes/php.c agree on. */
#pragma once

#include "bpf/abi/runtimes.h"

/* Offsets in the interpreter's file. */
struct php_code_range {
    __u32 start, bytes;
};

/* The offsets of the members of a zend_op_array that move between versions. */
struct php_function_layout {
    __u16 opcode_count, opcodes, file, first_line;
};

#define PHP_CALLERS 3

struct php_layout {
    __u64 current_frame;               /* where a process has that pointer, from its base */
    struct php_code_range interpreter; /* execute_ex() */
    /* The functions through which C calls PHP. Each marks the frame that it starts with. */
    struct php_code_range callers[PHP_CALLERS];
    /* If compiled code runs in the interpreter's native frame, a place in its body; or else 0. */
    __u32 jit_host;
    struct php_function_layout function;
};

/* A function's description is a word with its first line, and then its class, its name and its
 * file, each as a text of bytes that may be empty. A position is a line, less the first. */

_Static_assert(sizeof(struct php_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits a build's entry");
