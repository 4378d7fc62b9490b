/* HotSpot's code cache: from an address to its blob, and from there to the methods that the
 * compiler inlined at that address. */
#pragma once

#include "bpf/abi/hotspot.h"
#include "bpf/arch/arch.h"
#include "bpf/runtimes/frame_cache.h"

#define HOTSPOT_HEAPS_MAX 4
#define SEGMENT_STEPS_MAX 64
#define SEGMENT_FREE 255
#define DESCRIPTOR_STEPS_MAX 20
#define NUMBER_BYTES_MAX 5
#define NUMBER_GOES_ON 192

struct hotspot_walk {
    /* These last for as long as their process, and are kept from one walk to the next. */
    struct hotspot_heap {
        __u64 start, end, map, shift;
    } heaps[HOTSPOT_HEAPS_MAX];
    __u64 start, end; /* of all of them */
    __u64 queue, interpreter, call_stub_return;

    __u64 interpreter_bytes; /* it shrinks once, while the VM starts */
    __u64 blob;
    __u64 stream; /* where the next variable-length number is */
    __u64 scope;  /* the offset of the next one in the blob's, or 0 */
    __u64 low, high;
    __u32 bytecode, line, wanted_bytecode, best_bytecode, best_line;
    __u64 key_offset, thread, owner, monitor, object, task, failed_search;
};

_Static_assert(sizeof(struct hotspot_walk) <= sizeof(((struct generated_walk *)0)->walker_state),
               "the walker's state fits");

INLINE struct hotspot_walk *hotspot_of(struct walk *walk) {
    return (void *)walk->generated.walker_state;
}

INLINE const struct hotspot_layout *hotspot_layout_of(struct walk *walk) {
    return (void *)walk->generated.entry.layout;
}

SUBPROGRAM int hotspot_read_heap(struct walk *walk, __u64 index, __u64 address) {
    if (!walk || index >= HOTSPOT_HEAPS_MAX)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    struct hotspot_heap *heap = &hotspot->heaps[index];
    heap->start = heap->end = 0;
    if (!address)
        return 0;
    heap->start = walk_peek(walk, address + layout->heap_start, 8);
    heap->end = walk_peek(walk, address + layout->heap_end, 8);
    heap->map = walk_peek(walk, address + layout->heap_map, 8);
    heap->shift = walk_peek(walk, address + layout->heap_shift, 4) % 32;
    hotspot->start = min_u64(hotspot->start, heap->start);
    hotspot->end = hotspot->end > heap->end ? hotspot->end : heap->end;
    return 0;
}

/* Find the code cache. False if it cannot be read, or the VM has not made it yet. */
SUBPROGRAM int hotspot_begin(struct walk *walk) {
    if (!walk)
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct generated_walk *state = &walk->generated;
    struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 base = state->entry.base;
    if (state->state_key != state->key) {
        walk->unreadable = state->state_key = false;
        hotspot->queue = walk_peek(walk, base + layout->interpreter, 8);
        hotspot->interpreter = walk_peek(walk, hotspot->queue + layout->queue_start, 8);
        hotspot->call_stub_return = walk_peek(walk, base + layout->call_stub_return, 8);
        __u64 items = base + layout->heaps, count = 1;
        if (layout->has_many_heaps) {
            __u64 array = walk_peek(walk, items, 8);
            count = walk_peek(walk, array + layout->array_length, 4);
            items = walk_peek(walk, array + layout->array_items, 8);
        }
        hotspot->start = NEVER;
        hotspot->end = hotspot->key_offset = hotspot->owner = hotspot->failed_search = 0;
        for (__u64 i = 0; i < HOTSPOT_HEAPS_MAX; i++)
            hotspot_read_heap(walk, i, i < count ? walk_peek(walk, items + 8 * i, 8) : 0);
        if (walk->unreadable || !hotspot->end)
            return false;
        state->state_key = state->key;
    }
    hotspot->interpreter_bytes = walk_peek(walk, hotspot->queue + layout->queue_bytes, 4);
    state->code_start = hotspot->start;
    state->code_bytes = hotspot->end - hotspot->start;
    return hotspot->interpreter_bytes != 0;
}

INLINE bool hotspot_owns(const struct walk *walk, __u64 address) {
    return address - walk->generated.code_start < walk->generated.code_bytes;
}

/* The blob that holds an address, or 0. A heap's map has a byte for each segment, which says how
 * far to step back towards the start of its block. */
SUBPROGRAM __u64 hotspot_find_blob(struct walk *walk, __u64 address) {
    if (!walk)
        return 0;
    __u64 index = 0;
    const struct hotspot_heap *heaps = hotspot_of(walk)->heaps;
    while (index < HOTSPOT_HEAPS_MAX &&
           (address < heaps[index].start || address >= heaps[index].end))
        index++;
    if (index >= HOTSPOT_HEAPS_MAX)
        return 0;
    const struct hotspot_heap *heap = &heaps[index];
    __u64 segment = (address - heap->start) >> heap->shift;
    for (int i = 0; i < SEGMENT_STEPS_MAX; i++) {
        __u64 back = walk_peek(walk, heap->map + segment, 1);
        if (walk->unreadable || back == SEGMENT_FREE)
            break;
        if (!back)
            return heap->start + (segment << heap->shift) + hotspot_layout_of(walk)->block_bytes;
        segment -= back;
    }
    return 0;
}

SUBPROGRAM __u64 hotspot_part_at(struct walk *walk, __u64 pointer, __u64 offset) {
    if (!walk)
        return 0;
    __u64 blob = hotspot_of(walk)->blob;
    return (pointer ? walk_peek(walk, blob + pointer, 8) : blob) +
           (offset ? (__s32)walk_peek(walk, blob + offset, 4) : 0);
}

#define HOTSPOT_PART(walk, name)                                 \
    hotspot_part_at(walk, hotspot_layout_of(walk)->name.pointer, \
                    hotspot_layout_of(walk)->name.offset)

/* The next number of the stream. Each byte weighs 64 times as much as the one before. */
SUBPROGRAM __u32 hotspot_read_number(struct walk *walk) {
    if (!walk)
        return 0;
    struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 bytes = walk_peek(walk, hotspot->stream, NUMBER_BYTES_MAX);
    __u32 number = 0;
    for (int i = 0; i < NUMBER_BYTES_MAX; i++, bytes >>= 8) {
        hotspot->stream++;
        number += ((__u8)bytes - hotspot_layout_of(walk)->number_bias) << 6 * i;
        if ((__u8)bytes < NUMBER_GOES_ON)
            break;
    }
    return number;
}

/* Set `scope` from the blob's first descriptor at or after an offset in its code, and return
 * whether that is at it. There are descriptors only at calls and safepoints. */
SUBPROGRAM int hotspot_find_scope(struct walk *walk, __u64 offset) {
    if (!walk)
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 first = HOTSPOT_PART(walk, descriptors), bytes = layout->descriptor_bytes;
    __u64 count = (HOTSPOT_PART(walk, descriptors_end) - first) / bytes;
    volatile __u64 *low = &hotspot->low, *high = &hotspot->high;
    *low = hotspot->scope = 0;
    *high = count;
    for (int i = 0; i < DESCRIPTOR_STEPS_MAX && *low < *high && !walk->unreadable; i++) {
        __u64 middle = (*low + *high) / 2;
        if ((__s32)walk_peek(walk, first + middle * bytes + layout->descriptor_offset, 4) <
            (__s32)offset)
            *low = middle + 1;
        else
            *high = middle;
    }
    if (*low >= count || *low != *high)
        return false;
    hotspot->scope = walk_peek(walk, first + *low * bytes + layout->descriptor_scope, 4);
    return walk_peek(walk, first + *low * bytes + layout->descriptor_offset, 4) == offset;
}

/* Move on to the scope around this one. Returns this one's method, and sets `wanted_bytecode`. */
SUBPROGRAM __u64 hotspot_read_scope(struct walk *walk) {
    if (!walk)
        return 0;
    struct hotspot_walk *hotspot = hotspot_of(walk);
    hotspot->stream = HOTSPOT_PART(walk, scopes) + hotspot->scope;
    __u64 outer = hotspot_read_number(walk), index = hotspot_read_number(walk);
    __u32 bytecode = hotspot_read_number(walk); /* 0 is the method's entry, before its first */
    hotspot->wanted_bytecode = bytecode ? bytecode - 1 : 0;
    /* A caller's scope is written before its callee's, so no list of them can loop. */
    hotspot->scope = outer < hotspot->scope && !walk->unreadable ? outer : 0;
    return walk->unreadable ? 0
                            : walk_peek(walk, HOTSPOT_PART(walk, metadata) + 8 * (index - 1), 8);
}
