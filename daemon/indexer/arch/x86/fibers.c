/* The roots of fibers. Nothing calls a fiber's first function: a library writes a return address on
 * a new stack, and jumps. That address follows no call, and is known here by the code around it,
 * since such libraries have neither symbols nor unwind information for it. */
#include "indexer/arch/x86/passes.h"

/* How far the code that a fiber returns to lies after the instruction that takes its address. */
#define LABEL_DISTANCE_MAX 256
#define ADDRESS_LOAD_BYTES 7

/* glibc's makecontext() has a fiber return to __start_context, whose unwind information is that of
 * an ordinary function. No function that was called could start by dropping its return address. */
static void start_context_find(struct rows *rows) {
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    static const uint8_t rbx_to_rsp[] = {0x48, 0x89, 0xdc};
    const struct unwind_rule root = rule_of_type(UNWIND_ROOT);
    VECTOR_FOREACH(region, &rows->regions) {
        struct cursor code = binary_bytes_at(rows->binary, region->start);
        cursor_accept(&code, endbr64, sizeof(endbr64));
        if (!cursor_accept(&code, rbx_to_rsp, sizeof(rbx_to_rsp)))
            continue;
        rows_override(rows, region->start, &root);
        rows_note_fiber_root(rows, region->start);
    }
}

/* Whether the code starts by storing the register elsewhere than on its own stack, and ends
 * with an instruction that does not fall through. */
static bool code_stores_its_end(struct cursor code, uint8_t label_register) {
    struct x86_instruction instruction;
    if (!x86_decode(code, &instruction) || instruction.effect != X86_STORE ||
        instruction.source != label_register || instruction.base == X86_SP)
        return false;
    enum x86_effect last = X86_STORE;
    while (cursor_left(&code)) {
        if (!x86_decode(code, &instruction))
            return false;
        cursor_bytes(&code, instruction.length);
        last = instruction.effect == X86_PADDING ? last : instruction.effect;
    }
    return last == X86_JUMP || last == X86_RETURN || last == X86_TRAP;
}

/* Boost.Context and its many copies: lea label(%rip), %reg; mov %reg, offset(%new_stack). */
static void labels_find(struct rows *rows, const struct range *gap) {
    struct cursor bytes = binary_bytes_in(rows->binary, *gap);
    for (const uint8_t *at = bytes.at; bytes.end - at > ADDRESS_LOAD_BYTES; at++) {
        if (at[1] != 0x8d || (at[0] & ~4) != 0x48 || (at[2] & 0xc7) != 5)
            continue;
        struct cursor after = {.at = at + 3, .end = bytes.end};
        uint32_t distance = cursor_u32(&after);
        uint8_t label_register = (at[2] >> 3) + (at[0] & 4 ? 8 : 0);
        if (distance < MIN(cursor_left(&after), LABEL_DISTANCE_MAX) &&
            code_stores_its_end(cursor_take(&after, distance), label_register))
            rows_note_fiber_root(rows, gap->start + (after.at - bytes.at));
    }
}

void fibers_find(struct rows *rows, const range_list *gaps) {
    if (binary_may_hold_libc(rows->binary))
        start_context_find(rows);
    VECTOR_FOREACH(gap, gaps)
        if (gap->end - gap->start <= GAP_BYTES_MAX)
            labels_find(rows, gap);
}
