#include "indexer/arch/x86/frame.h"

#define WORD 8
#define DEPTH_AT_ENTRY 8
#define FRAME_POINTER_DEPTH 16
#define OFFSET_MAX (1 << 28)

static const struct stack_address unknown = {0}, unsaved = {.base = BASE_UNSAVED};

/* Those that a call preserves come first, led by the two that the unwinder restores. */
static const uint8_t general_registers[] = {X86_BX, X86_BP, 12, 13, 14, 15, 0, 1,
                                            2,      6,      7,  8,  9,  10, 11};
#define PRESERVED_REGISTERS 6

static struct stack_address below_cfa(int depth) {
    return (struct stack_address){-depth, BASE_CFA};
}

static struct stack_address address_add(struct stack_address address, int64_t amount) {
    if (address.base == BASE_UNKNOWN || llabs(address.offset + amount) >= OFFSET_MAX)
        return unknown;
    return (struct stack_address){address.offset + (int)amount, address.base};
}

static bool addresses_are_same(struct stack_address a, struct stack_address b) {
    return a.base != BASE_UNKNOWN && a.base == b.base && a.offset == b.offset;
}

static struct stack_address register_value(const struct frame *frame, uint8_t number) {
    return number < X86_REGISTER_COUNT ? frame->registers[number] : unknown;
}

struct frame frame_at_entry(void) {
    return (struct frame){
        .registers[X86_SP] = below_cfa(DEPTH_AT_ENTRY),
        .saved_bp = unsaved,
        .saved_bx = unsaved,
        .ip_register = X86_NO_REGISTER,
    };
}

struct frame frame_with_pointer(void) {
    return (struct frame){
        .registers[X86_BP] = below_cfa(FRAME_POINTER_DEPTH),
        .saved_bp = below_cfa(FRAME_POINTER_DEPTH),
        .ip_register = X86_NO_REGISTER,
    };
}

bool frame_has_pointer(const struct frame *frame) {
    return addresses_are_same(frame->registers[X86_BP], below_cfa(FRAME_POINTER_DEPTH)) &&
           addresses_are_same(frame->saved_bp, below_cfa(FRAME_POINTER_DEPTH));
}

int32_t frame_depth(const struct frame *frame) {
    struct stack_address sp = frame->registers[X86_SP];
    return sp.base == BASE_CFA ? -sp.offset : DEPTH_UNKNOWN;
}

bool frame_is_empty(const struct frame *frame) {
    return frame_depth(frame) == DEPTH_AT_ENTRY && !frame_has_pointer(frame);
}

bool frame_may_return(const struct frame *frame) {
    return frame_is_empty(frame) ||
           (frame_depth(frame) == DEPTH_UNKNOWN && !frame_has_pointer(frame) && !frame->is_root);
}

/* A register that points into the realigned area, or X86_NO_REGISTER. */
static uint8_t realigned_register(const struct frame *frame) {
    if (frame->registers[X86_SP].base == BASE_REALIGNED)
        return X86_SP;
    return frame->registers[X86_BP].base == BASE_REALIGNED ? X86_BP : X86_NO_REGISTER;
}

/* The register that the CFA is found from: directly, or if it points into the realigned area, by
 * the word that was spilled there. X86_NO_REGISTER if the frame is lost. */
static uint8_t cfa_register(const struct frame *frame) {
    if (frame_has_pointer(frame))
        return X86_BP;
    if (frame->registers[X86_SP].base == BASE_CFA)
        return X86_SP;
    if (frame->spill_at.base != BASE_UNKNOWN && realigned_register(frame) != X86_NO_REGISTER)
        return realigned_register(frame);
    for (size_t i = 0; i < LENGTH(general_registers); i++)
        if (frame->registers[general_registers[i]].base == BASE_CFA)
            return general_registers[i];
    return X86_NO_REGISTER;
}

bool frame_is_tracked(const struct frame *frame) {
    return cfa_register(frame) != X86_NO_REGISTER;
}

/* Instructions */

static struct stack_address *saved_place(struct frame *frame, uint8_t number) {
    return number == X86_BP ? &frame->saved_bp : number == X86_BX ? &frame->saved_bx : NULL;
}

static void realigned_forget(struct stack_address *address) {
    if (address->base == BASE_REALIGNED)
        *address = unknown;
}

static void frame_realign(struct frame *frame) {
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++)
        realigned_forget(&frame->registers[i]);
    realigned_forget(&frame->saved_bp);
    realigned_forget(&frame->saved_bx);
    frame->spill_at = unknown;
    frame->registers[X86_SP] = (struct stack_address){.base = BASE_REALIGNED};
}

static void register_write(struct frame *frame, uint8_t number, struct stack_address value) {
    if (number >= X86_REGISTER_COUNT)
        return;
    bool holds_ip = number == frame->ip_register;
    struct stack_address *saved = saved_place(frame, number);
    if (saved && saved->base == BASE_UNSAVED)
        *saved = unknown;
    if (holds_ip)
        *frame = (struct frame){0};
    else if (number == X86_SP && value.base == BASE_UNKNOWN && frame_depth(frame) != DEPTH_UNKNOWN)
        frame_realign(frame);
    else
        frame->registers[number] = value;
}

static void register_store(struct frame *frame, uint8_t number, struct stack_address at) {
    bool is_own = at.base == BASE_REALIGNED || (at.base == BASE_CFA && at.offset < -DEPTH_AT_ENTRY);
    struct stack_address *saved = saved_place(frame, number);
    if (is_own && saved && saved->base == BASE_UNSAVED)
        *saved = at;

    if (addresses_are_same(at, frame->spill_at))
        frame->spill_at = unknown;
    struct stack_address value = register_value(frame, number);
    if (at.base == BASE_REALIGNED && value.base == BASE_CFA && number == cfa_register(frame)) {
        frame->spill_at = at;
        frame->spilled = value;
    }
}

static void register_load(struct frame *frame, uint8_t number, struct stack_address from) {
    register_write(frame, number,
                   addresses_are_same(from, frame->spill_at) ? frame->spilled : unknown);
    struct stack_address *saved = saved_place(frame, number);
    if (saved && addresses_are_same(*saved, from))
        *saved = unsaved;
}

static void frame_push(struct frame *frame, uint8_t source) {
    frame->registers[X86_SP] = address_add(frame->registers[X86_SP], -WORD);
    /* Pushing any other register only makes room. */
    if (source == frame->ip_register && frame_depth(frame) == DEPTH_AT_ENTRY)
        frame->ip_register = X86_NO_REGISTER;
    else
        register_store(frame, source, frame->registers[X86_SP]);
}

static void frame_pop(struct frame *frame, uint8_t destination) {
    if (destination == X86_BP && frame_has_pointer(frame))
        frame->registers[X86_SP] = frame->registers[X86_BP];
    struct stack_address from = frame->registers[X86_SP];
    frame->registers[X86_SP] = address_add(from, WORD);
    register_load(frame, destination, from);
    /* vfork does this, since its child will overwrite the stack. */
    if (addresses_are_same(from, below_cfa(DEPTH_AT_ENTRY)))
        frame->ip_register = destination;
}

/* Assembly may know that its callee leaves the register with the copy of rsp alone. */
static void frame_call(struct frame *frame) {
    uint8_t base = cfa_register(frame);
    for (size_t i = PRESERVED_REGISTERS; i < LENGTH(general_registers); i++)
        if (general_registers[i] != base)
            frame->registers[general_registers[i]] = unknown;
}

bool frame_apply(struct frame *frame, const struct x86_instruction *instruction) {
    if (!frame_is_tracked(frame))
        return true;
    struct stack_address memory =
        address_add(register_value(frame, instruction->base), instruction->amount);
    switch (instruction->effect) {
    case X86_PUSH:
        frame_push(frame, instruction->source);
        break;
    case X86_POP:
        frame_pop(frame, instruction->destination);
        break;
    case X86_LEAVE:
        if (frame->registers[X86_BP].base == BASE_UNKNOWN)
            return false;
        frame->registers[X86_SP] = frame->registers[X86_BP];
        frame_pop(frame, X86_BP);
        break;
    case X86_COPY:
        register_write(
            frame, instruction->destination,
            address_add(register_value(frame, instruction->source), instruction->amount));
        break;
    case X86_STORE:
        register_store(frame, instruction->source, memory);
        break;
    case X86_LOAD:
        register_load(frame, instruction->destination, memory);
        break;
    case X86_CALL:
        frame_call(frame);
        break;
    default:
        register_write(frame, instruction->destination, unknown);
    }
    return cfa_register(frame) != X86_SP || frame_depth(frame) == DEPTH_UNKNOWN ||
           frame_depth(frame) >= (frame->ip_register == X86_NO_REGISTER ? DEPTH_AT_ENTRY : 0);
}

/* Rules */

static enum unwind_place saved_describe(const struct frame *frame, struct stack_address saved,
                                        int16_t *ret_offset) {
    enum unwind_place place = saved.base == BASE_CFA ? PLACE_CFA : PLACE_LOST;
    int32_t offset = saved.offset;
    uint8_t inside = realigned_register(frame);
    if (saved.base == BASE_UNSAVED)
        return PLACE_SAME;
    if (saved.base == BASE_REALIGNED && inside != X86_NO_REGISTER) {
        place = inside == X86_SP ? PLACE_SP : PLACE_BP;
        offset -= frame->registers[inside].offset;
    }
    if (place == PLACE_LOST || offset != (int16_t)offset)
        return PLACE_LOST;
    *ret_offset = (int16_t)offset;
    return place;
}

struct unwind_rule frame_rule(const struct frame *frame) {
    uint8_t base = cfa_register(frame);
    if (base == X86_NO_REGISTER)
        return frame->is_root ? rule_of_type(UNWIND_ROOT) : rule_of_lost_frame();

    struct stack_address value = frame->registers[base];
    struct unwind_rule rule = rule_from_register(x86_dwarf_register(base), -value.offset);
    if (value.base == BASE_REALIGNED) {
        rule.type = UNWIND_DEREF;
        rule.cfa_offset += frame->spill_at.offset;
        rule.cfa_addend = (int16_t)-frame->spilled.offset;
        if (rule.cfa_addend != -frame->spilled.offset)
            return rule_of_lost_frame();
    }
    rule.saved_places = rule_places(saved_describe(frame, frame->saved_bp, &rule.bp_offset),
                                    saved_describe(frame, frame->saved_bx, &rule.bx_offset));
    if (frame->ip_register != X86_NO_REGISTER) {
        rule.ip_place = PLACE_REGISTER;
        rule.ip_offset = (int8_t)x86_dwarf_register(frame->ip_register);
    }
    return rule;
}

bool frame_agrees(const struct frame *frame, const struct unwind_rule *earlier) {
    struct unwind_rule rule = frame_rule(frame);
    if (!rule_finds_caller(earlier))
        return true;
    /* This path may have overwritten the very copy of rsp that the earlier one relies on. */
    if (!rule_finds_caller(&rule))
        return earlier->type == UNWIND_REGISTER &&
               (earlier->cfa_register == REGISTER_SP || rule_is_frame_pointer(earlier));
    return rule.type == earlier->type && rule.cfa_register == earlier->cfa_register &&
           rule.cfa_offset == earlier->cfa_offset && rule.cfa_addend == earlier->cfa_addend;
}
