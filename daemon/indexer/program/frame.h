/* What is known of a stack frame before an instruction, and how instructions change that. */
#pragma once

#include "indexer/program/rows.h"
#include "indexer/program/x86.h"

#define DEPTH_UNKNOWN INT32_MIN
#define DEPTH_AT_ENTRY 8
#define SLOT_LOST (-1)

enum frame_anchor {
    ANCHOR_SP,
    ANCHOR_BP, /* rbp is a frame pointer; the depth may be unknown, or true of one path only */
    ANCHOR_ROOT,
    ANCHOR_LOST,
};

/* Eight bytes, to be a table's key. */
struct frame {
    int32_t depth; /* CFA - rsp */
    /* Where the caller's rbp and rbx are, in words below the CFA; 0 is still in the register. */
    int8_t bp_slot, bx_slot;
    uint8_t ip_register; /* where the return address was popped to, or X86_NO_REGISTER */
    uint8_t anchor;
};

static inline struct frame frame_at_entry(enum frame_anchor anchor) {
    return (struct frame){DEPTH_AT_ENTRY, 0, 0, X86_NO_REGISTER, anchor};
}

/* False if no function could do that from this frame. */
bool frame_apply(struct frame *frame, const struct x86_instruction *instruction);
/* Whether two paths that meet can both be right. */
bool frames_agree(const struct frame *a, const struct frame *b);
struct unwind_rule frame_rule(const struct frame *frame);
