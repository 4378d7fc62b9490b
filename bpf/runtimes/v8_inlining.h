/* Finds the functions that V8's optimising compilers have inlined at an address. Node has them note
 * a position in the source for every instruction, and a position says in which inlined call it is.
 */
#pragma once

#include "bpf/runtimes/v8_text.h"

#define V8_CODE_ALIGNMENT 32
#define V8_CODE_BYTES_MAX 65536 /* that are searched for their header */
#define V8_HEADER_CODE 8        /* in a header that is apart from its Code */
#define V8_MAPS_SHIFT 18        /* the maps of V8's own types share a page of this size */
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_ITEM(index) (16 + 8 * (index))
#define V8_WRAPPER_SHARED 8
#define V8_WEAK 2ULL
#define V8_POSITIONS_BYTES_MAX 16384
/* One more than the number of a position's inlined call, or 0. Such a call is two words: the
 * position in its caller, and the index of its function among the literals. */
#define V8_POSITION_CALL(position) ((position) >> 31 & 0xffff)
#define V8_CALL_OF_ITSELF 0xffffffff

/* Look through the next block below `at` for the header of the code. It sets `header` if it ends.
 */
SUBPROGRAM int v8_search_block(struct walk *walk) {
    if (!walk)
        return true;
    struct v8_walk *v8 = v8_of(walk);
    const struct v8_layout *layout = v8_layout_of(walk);
    __u64 block = v8->at & -sizeof(walk->copied);
    walk->generated.spent += sizeof(walk->copied);
    if (!walk_copy(walk, block, sizeof(walk->copied)))
        return true;
    for (int i = 0; i < (int)sizeof(walk->copied) / V8_CODE_ALIGNMENT && v8->at >= block; i++) {
        __u64 map = ((const __u64 *)walk->copied)[v8->at / 8 % (sizeof(walk->copied) / 8)];
        if (V8_IS_POINTER(map) && !((map ^ v8->known_map) >> V8_MAPS_SHIFT) &&
            walk_peek(walk, map - 1 + V8_MAP_TYPE, 2) == layout->header_type) {
            v8->header = v8->at;
            return true;
        }
        v8->at -= V8_CODE_ALIGNMENT;
    }
    return false;
}

static long v8_header_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(v8_search_block(*walk));
}

/* Read one byte of the table of positions. An entry is two numbers of seven bits a byte: a step in
 * the code, above some flags, and a signed step of the position. */
SUBPROGRAM int v8_read_position_byte(struct walk *walk, __u32 step) {
    if (!walk)
        return true;
    struct v8_walk *v8 = v8_of(walk);
    __u64 index = step % sizeof(walk->copied);
    if (!index &&
        !walk_copy(walk, v8->text + step, min_u64(v8->length - step, sizeof(walk->copied))))
        return true;
    __u64 byte = walk->copied[index];
    v8->number |= (byte & 0x7f) << v8->shift % 64;
    v8->shift += 7;
    if (byte & 0x80)
        return false;
    __u64 number = v8->number;
    v8->number = v8->shift = 0;
    if (v8->has_step)
        v8->position += number >> 1 ^ -(number & 1);
    else
        v8->at += number >> v8_layout_of(walk)->position_flags % 8;
    v8->has_step = !v8->has_step;
    walk->generated.spent += 16; /* an entry takes as long as so many bytes of a source */
    return v8->at > v8->end;
}

static long v8_position_step(__u32 step, struct walk **walk) {
    return loop_ends_if(v8_read_position_byte(*walk, step));
}

/* Set `header`, and `position` to that of the instruction, or both to 0. The code must name
 * `shared` as its function, which no other kind of code does, nor one of a layout that was misread.
 */
SUBPROGRAM int v8_find_position(struct walk *walk, __u64 address, __u64 shared) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    const struct v8_layout *layout = v8_layout_of(walk);
    struct walk *context = walk;
    v8->header = v8->position = 0;
    v8->known_map = v8_member(walk, shared, 0);
    v8->at = (address & -V8_CODE_ALIGNMENT) - layout->header_bytes;
    if (walk->generated.spent >= V8_READING_BUDGET)
        walk->unreadable = true;
    if (!walk->unreadable)
        bpf_loop(V8_CODE_BYTES_MAX / sizeof(walk->copied), v8_header_step, &context, 0);
    if (!v8->header)
        return 0;
    __u64 code =
        layout->header_is_code ? v8->header + 1 : walk_peek(walk, v8->header + V8_HEADER_CODE, 8);
    __u64 data = v8_member(walk, code, layout->code_data);
    if (!V8_IS_POINTER(data) || v8_member(walk, data, V8_ARRAY_LENGTH) >> 32 <= layout->data_calls)
        return 0;
    __u64 owner = v8_member(walk, data, V8_ARRAY_ITEM(layout->data_shared));
    if (layout->wrapper_type && v8_type(walk, owner) == layout->wrapper_type)
        owner = v8_member(walk, owner, V8_WRAPPER_SHARED);
    if (owner != shared)
        return 0;
    v8->calls = v8_member(walk, data, V8_ARRAY_ITEM(layout->data_calls));
    v8->literals = v8_member(walk, data, V8_ARRAY_ITEM(layout->data_literals));
    __u64 table = v8_member(walk, code, layout->code_data + 8);
    v8->text = table - 1 + V8_ARRAY_ITEM(0);
    v8->length = (__u32)(v8_member(walk, table, V8_ARRAY_LENGTH) >> 32);
    v8->end = address - v8->header - layout->header_bytes;
    v8->at = v8->number = v8->shift = v8->has_step = 0;
    if (v8_member(walk, v8->calls, V8_ARRAY_LENGTH) && !walk->unreadable)
        bpf_loop(min_u64(v8->length, V8_POSITIONS_BYTES_MAX), v8_position_step, &context, 0);
    if (walk->unreadable || (v8->at <= v8->end && v8->length > V8_POSITIONS_BYTES_MAX))
        v8->position = 0;
    return 0;
}

/* The function that was inlined at `position`, which moves on to its caller; 0 after the last. */
SUBPROGRAM __u64 v8_next_inlined(struct walk *walk, __u64 shared) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    __u64 call = V8_POSITION_CALL(v8->position);
    if (!call)
        return 0;
    v8->position = v8_member(walk, v8->calls, V8_ARRAY_ITEM(2 * call - 2));
    __u64 index = (__u32)v8_member(walk, v8->calls, V8_ARRAY_ITEM(2 * call - 1));
    __u64 function = index == V8_CALL_OF_ITSELF
                         ? shared
                         : v8_member(walk, v8->literals, V8_ARRAY_ITEM(index)) & ~V8_WEAK;
    v8->is_incomplete |= walk->unreadable;
    return walk->unreadable ? 0 : function;
}
