/* Names a Java method, and finds the line of one of its bytecodes. Both are read with the sample,
 * so they hold whatever happens later to the class or to the process. */
#pragma once

#include "bpf/runtimes/hotspot_code.h"

#define CONST_HAS_LINES 1
#define BYTECODES_MAX 65536
#define LINE_LONG_STEP 255
/* After so many entries of one stack's line tables, its further frames go without lines. */
#define LINE_ENTRIES_BUDGET 4096

INLINE __s32 hotspot_read_signed(struct walk *walk) {
    __u32 number = hotspot_read_number(walk);
    return (__s32)(number >> 1 ^ -(number & 1));
}

/* An entry is a byte with the steps of the bytecode and the line, or announces them as numbers. */
SUBPROGRAM int hotspot_read_line(struct walk *walk) {
    if (!walk)
        return true;
    struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 byte = walk_peek(walk, hotspot->stream++, 1);
    if (!byte)
        return true;
    hotspot->bytecode += byte == LINE_LONG_STEP ? hotspot_read_signed(walk) : (__s32)(byte >> 3);
    hotspot->line += byte == LINE_LONG_STEP ? hotspot_read_signed(walk) : (__s32)(byte & 7);
    if (hotspot->bytecode <= hotspot->wanted_bytecode &&
        hotspot->bytecode >= hotspot->best_bytecode) {
        hotspot->best_bytecode = hotspot->bytecode;
        hotspot->best_line = hotspot->line;
    }
    if (++walk->generated.spent >= LINE_ENTRIES_BUDGET) {
        walk->generated.is_incomplete = true;
        hotspot->best_line = 0;
        return true;
    }
    return hotspot->bytecode == hotspot->wanted_bytecode;
}

static long hotspot_line_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(hotspot_read_line(*walk));
}

/* Set `best_line`, or to 0. `position` is a bytecode's index or its address. The table follows the
 * bytecodes, and need not be in their order. */
INLINE void hotspot_find_line(struct walk *walk, __u64 constant, __u64 position) {
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 code = constant + layout->const_bytes;
    __u64 code_bytes = walk_peek(walk, constant + layout->const_code_bytes, 2);
    position -= position < BYTECODES_MAX ? 0 : code;
    hotspot->bytecode = hotspot->line = hotspot->best_bytecode = hotspot->best_line = 0;
    hotspot->wanted_bytecode = position;
    hotspot->stream = code + code_bytes;
    struct walk *context = walk;
    if (position < code_bytes &&
        walk_peek(walk, constant + layout->const_flags, 2) & CONST_HAS_LINES)
        bpf_loop(LINE_ENTRIES_BUDGET, hotspot_line_step, &context, 0);
}

/* Add the Symbol that the word at `address` points at, and return it. */
SUBPROGRAM __u64 hotspot_add_symbol(struct walk *walk, __u64 address) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 symbol = walk_peek(walk, address, 8) & ~1ULL;
    __u64 bytes = walk_peek(walk, symbol + layout->symbol_length, 2);
    __u64 cut = bytes - min_u64(bytes, CODE_TEXT_BYTES_MAX);
    walk->unreadable |= !bytes;
    code_add_text(walk, symbol + layout->symbol_text + cut, bytes - cut, 1);
    return symbol;
}

/* The cache's witnesses become the class's name, whose count of references falls when the class is
 * unloaded, and the pointer to that. */
SUBPROGRAM int hotspot_push_method(struct walk *walk, __u64 method, __u64 position) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct cached_frames *cached = &walk->generated.cached;
    __u64 constant = walk_peek(walk, method + layout->method_const, 8);
    hotspot_find_line(walk, constant, position);
    __u32 line = hotspot_of(walk)->best_line;
    code_begin(walk, WALKER_HOTSPOT);
    code_add(walk, line - line % CODE_POSITION_UNKNOWN);

    __u64 pool = walk_peek(walk, constant + layout->const_pool, 8);
    __u64 class = walk_peek(walk, pool + layout->pool_class, 8);
    cached->witnesses[0] = class + layout->class_name;
    cached->witnesses[1] = hotspot_add_symbol(walk, class + layout->class_name);
    __u64 source =
        walk_peek(walk, (layout->source_is_in_class ? class : pool) + layout->source_index, 2);
    pool = pool ? pool + layout->pool_bytes : 0;
    hotspot_add_symbol(walk,
                       pool ? pool + 8 * walk_peek(walk, constant + layout->const_name, 2) : 0);
    if (source)
        hotspot_add_symbol(walk, pool + 8 * source);
    return frames_push(walk, line ? line % CODE_POSITION_UNKNOWN : CODE_POSITION_UNKNOWN);
}

/* A stub has only the name of its blob, which is a C string. */
SUBPROGRAM int hotspot_push_stub(struct walk *walk, __u64 name) {
    if (!walk)
        return 0;
    const __u64 bytes_max = 48;
    __u64 bytes = 0;
    if (walk_copy(walk, name, bytes_max))
        while (bytes < bytes_max && walk->copied[bytes])
            bytes++;
    code_begin(walk, WALKER_HOTSPOT);
    code_add(walk, 0);
    code_add_text(walk, name, bytes, 1);
    return frames_push(walk, CODE_POSITION_UNKNOWN);
}
