/* What stacks lack: their root, some of their frames, or the name of the code that they are in. */
#pragma once

#include "profile/profile.h"

enum {
    DEFECT_TRUNCATED = 1 << 0, /* it has MARKER_TRUNCATED */
    DEFECT_OMITTED = 1 << 1,   /* it has MARKER_OMITTED */
    DEFECT_BITS = 2,
};

/* A function of an interpreter that has no source, such as PHP's usort(). */
static inline bool frame_is_builtin(const struct frame *frame) {
    return frame->kind == FRAME_INTERPRETED && !frame->file && !frame->nameless;
}

/* If the stack's innermost user frame is in a file that has no name for it, that module; else 0.
 * Also 0 for PHP's own files, and for what a builtin calls. */
static inline uint32_t defects_nameless_module(uint32_t defects) {
    return defects >> DEFECT_BITS;
}

/* The defects of each stack, which are 0 if it has none. The caller frees the array. */
uint32_t *profile_stack_defects(const struct profile *profile);

/* The shortest stack that has these markers, and is nameless in that module unless it is 0. */
uint32_t profile_add_defects(struct profile *profile, uint32_t markers, uint32_t nameless_module);
