/* Classifies a kernel stack by its function names: which frames are the profiler's own, and whether
 * a wake-up came from the running task or from an interrupt on top of it. */
#pragma once

#include "naming/dictionary.h"
#include "naming/kernel_symbols.h"

enum kernel_stack_use {
    KERNEL_STACK_SAMPLE,
    KERNEL_STACK_CALL,
    KERNEL_STACK_WAIT,
    KERNEL_STACK_WAKER,
};

enum waker_context {
    WAKER_IS_TASK,
    WAKER_IS_TIMER,
    WAKER_IS_INTERRUPT,
};

struct kernel_stack {
    const struct kernel_symbol *frames[KERNEL_FRAMES_MAX]; /* leaf first */
    size_t leaf, depth;                                    /* those to keep: leaf <= i < depth */
    enum waker_context context; /* unless it is the task, the task's own frames are not kept */
};

void kernel_stack_read(struct kernel_symbols *symbols, const struct raw_stack *raw,
                       enum kernel_stack_use use, struct kernel_stack *ret);

/* Whether a kernel function is `pattern`, or a part that the compiler split off it, such as
 * NAME.isra.0. A pattern may end in '*'. */
bool kernel_name_is(const char *name, const char *pattern);
