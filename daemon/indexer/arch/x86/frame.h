/* What is known of a stack frame before an instruction, and how instructions change that.
 *
 * Each register is tracked for as long as it holds an address on the stack. When a function
 * realigns rsp, or moves it by a variable amount, the distance to the CFA is lost. The frame is
 * then found through the copy of rsp that the function kept, in a register or in its realigned
 * area. */
#pragma once

#include "indexer/arch/x86/decode.h"
#include "indexer/rows.h"

#define DEPTH_UNKNOWN INT32_MIN

enum stack_base {
    BASE_UNKNOWN,
    BASE_CFA,
    BASE_REALIGNED, /* the value of rsp just after its distance to the CFA was lost */
    BASE_UNSAVED,   /* in saved_bp or saved_bx: the caller's value is still in the register */
};

struct stack_address {
    signed offset : 30;
    unsigned base : 2; /* enum stack_base */
};

/* If it is all zeroes, the frame is lost: its CFA cannot be found. */
struct frame {
    struct stack_address registers[X86_REGISTER_COUNT];
    struct stack_address saved_bp, saved_bx; /* where the caller's values are */
    struct stack_address spill_at, spilled;  /* the word in the realigned area, and its value */
    uint8_t ip_register; /* where the return address was popped to, or X86_NO_REGISTER */
    bool is_root;
};

struct frame frame_at_entry(void);
/* Anywhere in the body of a function with a frame pointer. */
struct frame frame_with_pointer(void);

/* Whether rbp is a frame pointer. The depth may then be true of one path only. */
bool frame_has_pointer(const struct frame *frame);
/* Whether the CFA can still be found. */
bool frame_is_tracked(const struct frame *frame);
/* CFA - rsp, or DEPTH_UNKNOWN. */
int32_t frame_depth(const struct frame *frame);
/* Whether the return address is on top of the stack. */
bool frame_is_empty(const struct frame *frame);
/* Whether a return is plausible with this frame. */
bool frame_may_return(const struct frame *frame);

/* False if no function could do that from this frame. */
bool frame_apply(struct frame *frame, const struct x86_instruction *instruction);
/* UNWIND_NONE if the frame is lost. */
struct unwind_rule frame_rule(const struct frame *frame);
/* Whether this frame is consistent with the rule that an earlier path left at the same address. */
bool frame_agrees(const struct frame *frame, const struct unwind_rule *earlier);
