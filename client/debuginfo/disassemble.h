/* A function's instructions, from objdump. What fails is logged, with its remedy. */
#pragma once

#include "client/debuginfo/build.h"

struct disassembler {
    struct build *build; /* NULL once it has failed */
    struct index index;
};

struct disassembler disassembler_open(const struct search *search, const struct profile *profile,
                                      uint32_t module);
void disassembler_clear(struct disassembler *disassembler);

/* Takes over the text, which is safe to print. */
typedef void (*instruction_sink)(void *context, uint64_t address, char *text);

/* Pass on each instruction, if any are found, of the function that has this address. Returns the
 * address at which they end. */
uint64_t disassemble(struct disassembler *disassembler, uint64_t address, instruction_sink sink,
                     void *context);
