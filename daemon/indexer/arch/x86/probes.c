/* Where a uprobe is quickest. The kernel emulates a push or a jump, and steps through any other
 * instruction with a second trap, which can cost ten times the first. */
#include "indexer/arch/arch.h"
#include "indexer/arch/x86/decode.h"

#define SKIPPED_MAX 12
#define PREFIX_FS 0x64
#define ENDBR64 0xfa1e0ff3

/* Whether it writes no other register than its `destination`: add, and, xor, cmp, test, mov, lea
 * and shifts, in the forms that compilers put before a function's first push or branch. */
static bool is_plain(struct cursor code) {
    static const uint8_t opcodes[] = {0x01, 0x03, 0x21, 0x23, 0x25, 0x31, 0x39, 0x3b,
                                      0x81, 0x83, 0x85, 0x89, 0x8b, 0x8d, 0xc1};
    struct cursor start = code;
    uint8_t opcode = cursor_u8(&code);
    opcode = opcode == PREFIX_FS ? cursor_u8(&code) : opcode;
    opcode = opcode >> 4 == 4 ? cursor_u8(&code) : opcode;
    return memchr(opcodes, opcode, sizeof(opcodes)) || cursor_u32(&start) == ENDBR64;
}

struct probe_place arch_probe_place(struct cursor code) {
    static const uint8_t arguments[PROBE_ARGUMENTS] = {7, 6, 2}; /* rdi, rsi, rdx */
    struct probe_place place = {.arguments = PROBE_ARGUMENTS};
    struct x86_instruction next;
    for (int i = 0; i <= SKIPPED_MAX && x86_decode(code, &next); i++) {
        bool jumps = next.effect == X86_JUMP && !next.indirect;
        place.jump = jumps ? (int32_t)(place.skip + next.length + next.amount) : 0;
        if (jumps || next.effect == X86_PUSH || next.effect == X86_BRANCH)
            return place;
        if (!is_plain(code) || next.destination == X86_SP)
            break;
        for (uint16_t kept = 0; kept < place.arguments; kept++)
            if (next.destination == arguments[kept])
                place.arguments = kept;
        cursor_bytes(&code, next.length);
        place.skip += next.length;
    }
    return (struct probe_place){0};
}
