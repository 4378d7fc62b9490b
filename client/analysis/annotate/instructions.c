#include "client/analysis/annotate/listing.h"
#include "client/debuginfo/disassemble.h"

static void instruction_add(void *context, uint64_t address, char *text) {
    VECTOR_PUSH((listing *)context, (struct listing_row){.code.address = address, .text = text});
}

/* Add weights to their instructions, and return the first weight that lies past those. */
static const struct code_weight *instructions_weigh(listing *instructions, uint64_t end_address,
                                                    const struct code_weight *code,
                                                    const struct code_weight *end) {
    struct listing_row *row = instructions->items, *last = row + instructions->count - 1;
    for (; code < end && code->address < end_address; code++) {
        while (row < last && row[1].code.address <= code->address)
            row++;
        /* A call can be sampled as itself, and as the last byte before a return address. */
        struct code_weight sum = code->total > row->code.total ? *code : row->code;
        sum.address = row->code.address;
        sum.total = row->code.total + code->total;
        sum.self = row->code.self + code->self;
        row->code = sum;
    }
    return code;
}

/* Move to `rows` the instructions that are near one with weight. */
static void instructions_keep(listing *instructions, size_t context, listing *rows) {
    size_t next = 0;
    bool after_gap = rows->count > 0, has_begun = false;
    for (size_t i = 0; i < instructions->count; i++) {
        if (!instructions->items[i].code.total)
            continue;
        after_gap |= has_begun && i > next + context;
        for (next = MAX(next + context, i) - context;
             next <= i + context && next < instructions->count; next++) {
            struct listing_row *row = &instructions->items[next];
            VECTOR_PUSH(rows, (struct listing_row){row->code, MOVE(row->text), after_gap});
            after_gap = false;
        }
        has_begun = true;
    }
}

void listing_of_instructions(const struct listing_options *options, listing *rows) {
    AUTO_VECTOR struct code_weights weights =
        code_weigh(options->profile, options->match, CODE_ADDRESS);
    CLEANUP(disassembler_clear)
    struct disassembler disassembler =
        disassembler_open(options->search, options->profile, options->match->module);

    const struct code_weight *end = weights.list.items + weights.list.count;
    for (const struct code_weight *code = weights.list.items; code < end;) {
        AUTO_LISTING instructions = {0};
        uint64_t end_address =
            disassemble(&disassembler, code->address, instruction_add, &instructions);
        if (!instructions.count) {
            VECTOR_PUSH(rows, (struct listing_row){.code = *code++});
            continue;
        }
        code = instructions_weigh(&instructions, end_address, code, end);
        instructions_keep(&instructions, options->context, rows);
    }
}
