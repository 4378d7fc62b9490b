#include "indexer/program/frame.h"

#define WORD 8
#define FRAME_POINTER_DEPTH 16
#define DEPTH_MAX (1 << 28)

static void depth_add(struct frame *frame, int64_t amount) {
    if (frame->depth != DEPTH_UNKNOWN)
        frame->depth =
            llabs(frame->depth + amount) < DEPTH_MAX ? frame->depth + (int)amount : DEPTH_UNKNOWN;
}

static int8_t *slot_of(struct frame *frame, uint8_t number) {
    return number == X86_BP ? &frame->bp_slot : number == X86_BX ? &frame->bx_slot : NULL;
}

/* The slot at rsp + offset, or SLOT_LOST if it has no number. */
static int8_t slot_at(const struct frame *frame, int64_t offset) {
    int64_t below = frame->depth - offset;
    if (frame->depth == DEPTH_UNKNOWN || below % WORD || below <= WORD || below / WORD > INT8_MAX)
        return SLOT_LOST;
    return (int8_t)(below / WORD);
}

static void register_save(struct frame *frame, uint8_t number, int64_t offset) {
    int8_t *slot = slot_of(frame, number);
    if (slot && *slot == 0 && slot_at(frame, offset) != SLOT_LOST)
        *slot = slot_at(frame, offset);
}

static void register_write(struct frame *frame, uint8_t number) {
    int8_t *slot = slot_of(frame, number);
    if (slot && *slot == 0)
        *slot = SLOT_LOST;
    if (number == X86_SP)
        frame->depth = DEPTH_UNKNOWN;
    if (number == X86_BP && frame->anchor == ANCHOR_BP)
        frame->anchor = ANCHOR_SP;
    if (number != X86_NO_REGISTER && number == frame->ip_register)
        frame->anchor = ANCHOR_LOST;
}

static void register_load(struct frame *frame, uint8_t number, int64_t offset) {
    int8_t *slot = slot_of(frame, number);
    bool restores = slot && *slot > 0 && *slot == slot_at(frame, offset);
    register_write(frame, number);
    if (restores)
        *slot = 0;
}

static void frame_push(struct frame *frame, uint8_t source) {
    depth_add(frame, WORD);
    /* Pushing any other register only makes room. */
    if (source == frame->ip_register && frame->depth == DEPTH_AT_ENTRY)
        frame->ip_register = X86_NO_REGISTER;
    else
        register_save(frame, source, 0);
}

static void frame_pop(struct frame *frame, uint8_t destination) {
    if (destination == X86_BP && frame->anchor == ANCHOR_BP)
        frame->depth = FRAME_POINTER_DEPTH;
    register_load(frame, destination, 0);
    /* vfork does this, since its child will overwrite the stack. */
    if (frame->depth == DEPTH_AT_ENTRY)
        frame->ip_register = destination;
    depth_add(frame, -WORD);
}

static void frame_copy(struct frame *frame, const struct x86_instruction *copy) {
    bool from_sp = copy->source == X86_SP;
    if (copy->destination == X86_SP && from_sp) {
        depth_add(frame, -copy->amount);
    } else if (copy->destination == X86_SP && copy->source == X86_BP &&
               frame->anchor == ANCHOR_BP) {
        frame->depth = FRAME_POINTER_DEPTH;
        depth_add(frame, -copy->amount);
    } else if (copy->destination == X86_BP && from_sp &&
               frame->bp_slot == FRAME_POINTER_DEPTH / WORD &&
               slot_at(frame, copy->amount) == frame->bp_slot) {
        frame->anchor = ANCHOR_BP;
    } else {
        register_write(frame, copy->destination);
    }
}

bool frame_apply(struct frame *frame, const struct x86_instruction *instruction) {
    if (frame->anchor == ANCHOR_ROOT || frame->anchor == ANCHOR_LOST)
        return true;
    switch (instruction->effect) {
    case X86_PUSH:
        frame_push(frame, instruction->source);
        break;
    case X86_POP:
        frame_pop(frame, instruction->destination);
        break;
    case X86_LEAVE:
        if (frame->anchor != ANCHOR_BP)
            return false;
        frame_pop(frame, X86_BP);
        break;
    case X86_COPY:
        frame_copy(frame, instruction);
        break;
    case X86_STORE:
        register_save(frame, instruction->source, instruction->amount);
        break;
    case X86_LOAD:
        register_load(frame, instruction->destination, instruction->amount);
        break;
    default:
        register_write(frame, instruction->destination);
    }

    if (frame->anchor == ANCHOR_LOST ||
        (frame->anchor == ANCHOR_SP && frame->depth == DEPTH_UNKNOWN)) {
        *frame = frame_at_entry(ANCHOR_LOST);
        return true;
    }
    return frame->anchor == ANCHOR_BP ||
           frame->depth >= (frame->ip_register == X86_NO_REGISTER ? DEPTH_AT_ENTRY : 0);
}

bool frames_agree(const struct frame *a, const struct frame *b) {
    if (a->anchor >= ANCHOR_ROOT || b->anchor >= ANCHOR_ROOT)
        return true;
    return a->anchor == b->anchor && (a->anchor == ANCHOR_BP || a->depth == b->depth);
}

static enum unwind_place slot_place(int8_t slot) {
    return slot == SLOT_LOST ? PLACE_LOST : slot ? PLACE_CFA : PLACE_SAME;
}

struct unwind_rule frame_rule(const struct frame *frame) {
    if (frame->anchor == ANCHOR_ROOT || frame->anchor == ANCHOR_LOST)
        return rule_of_type(frame->anchor == ANCHOR_ROOT ? UNWIND_ROOT : UNWIND_NONE);

    struct unwind_rule rule = frame->anchor == ANCHOR_BP
                                  ? rule_from_register(REGISTER_BP, FRAME_POINTER_DEPTH)
                                  : rule_from_register(REGISTER_SP, frame->depth);
    rule.saved_places = rule_places(slot_place(frame->bp_slot), slot_place(frame->bx_slot));
    rule.bp_offset = (int16_t)(-WORD * MAX(frame->bp_slot, 0));
    rule.bx_offset = (int16_t)(-WORD * MAX(frame->bx_slot, 0));
    if (frame->ip_register != X86_NO_REGISTER) {
        rule.ip_place = PLACE_REGISTER;
        rule.ip_offset = (int8_t)x86_dwarf_register(frame->ip_register);
    }
    return rule;
}
