/* Enough of an x86-64 decoder to follow control flow and the stack pointer (Intel's manual, volume
 * 2, chapter 2 and appendix A). */
#pragma once

#include "base/cursor.h"

#define X86_INSTRUCTION_MAX 15

/* Registers as instructions number them, which is not DWARF's order. */
enum {
    X86_BX = 3,
    X86_SP = 4,
    X86_BP = 5,
    X86_REGISTER_COUNT = 16,
    X86_NO_REGISTER = 0xff,
};

/* What an instruction does, as far as unwinding cares. */
enum x86_effect {
    X86_OTHER, /* may write `destination` */
    X86_PADDING,
    X86_PUSH,  /* `source`, if that is a register */
    X86_POP,   /* into `destination`, if that is a register */
    X86_COPY,  /* destination = source + amount, in all 64 bits */
    X86_STORE, /* *(base + amount) = source */
    X86_LOAD,  /* destination = *(base + amount) */
    X86_ZERO,  /* destination = 0 */
    X86_LEAVE,
    X86_CALL, /* to `amount` bytes past the instruction, unless `indirect`, as through `source` */
    X86_JUMP,
    X86_BRANCH,
    X86_RETURN,
    X86_TRAP, /* nothing follows */
};

struct x86_instruction {
    enum x86_effect effect;
    uint8_t length;
    uint8_t destination, source, base;
    bool indirect;
    int64_t amount;
    int32_t data; /* its operand lies so far past the instruction; or 0 */
};

/* False if the bytes are no instruction that compilers or libraries use. */
bool x86_decode(struct cursor code, struct x86_instruction *ret);
uint8_t x86_dwarf_register(uint8_t number);
