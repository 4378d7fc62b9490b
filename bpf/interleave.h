/* What an interpreter's walker is given: ways to describe code, and to put frames among the native
 * ones that the unwinder found.
 *
 * Each time that native code calls an interpreter, the interpreter keeps some record of it on the
 * native stack. So a walker stages frames, leaf first, until it comes to that record, and places
 * them by its address: they replace the native frame that holds it. */
#pragma once

#include "bpf/maps.h"

/* Frames */

/* Move the next native frame to the stack. */
SUBPROGRAM int interleave_keep_native(struct walk *walk) {
    if (!walk)
        return false;
    struct interpretation *state = &walk->interpreted;
    __u64 next = state->native_next++;
    OPAQUE(next);
    return next < USER_FRAMES_MAX &&
           (walk_push(walk, state->native[next]) || walk_end(walk, WALK_TOO_DEEP));
}

SUBPROGRAM int interleave_keep_staged(struct walk *walk, __u64 index) {
    OPAQUE(index);
    return walk && index < USER_FRAMES_MAX &&
           (walk_push(walk, walk->interpreted.staged[index]) || walk_end(walk, WALK_TOO_DEEP));
}

/* Whether the next native frame is the one to stop at: the one that holds the address, or without
 * an address the first in the interpreter's file. */
SUBPROGRAM int interleave_is_at(struct walk *walk, __u64 address) {
    if (!walk)
        return true;
    const struct interpretation *state = &walk->interpreted;
    __u64 next = state->native_next, left = state->native_count - next;
    OPAQUE(next);
    OPAQUE(left);
    if ((__s64)left <= 0 || next >= USER_FRAMES_MAX)
        return true;
    if (!address)
        return state->native[next] >> FRAME_OFFSET_BITS == state->file_id;
    const __u32 *bottom = state->stack_pointers + next;
    OPAQUE(bottom);
    __u32 size = bottom[1] - *bottom;
    return left > 1 && size <= FRAME_BYTES_MAX && (__u32)address - *bottom < size;
}

/* If the native walk ended before that frame, the staged ones follow its last, after a frame that
 * stands for the native ones in between. False once the stack is full. */
SUBPROGRAM int interleave_place(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    struct interpretation *state = &walk->interpreted;
    for (int i = 0; i < USER_FRAMES_MAX && !interleave_is_at(walk, address); i++)
        if (!interleave_keep_native(walk))
            return false;
    if (state->staged_count && state->native_next >= state->native_count &&
        !walk_push(walk, FRAME_UNKNOWN))
        return walk_end(walk, WALK_TOO_DEEP);
    for (__u64 i = 0; i < USER_FRAMES_MAX && i < state->staged_count; i++)
        if (!interleave_keep_staged(walk, i))
            return false;
    state->native_next += state->staged_count > 0;
    state->staged_count = 0;
    return true;
}

/* End the stack after the staged frames. False, so that a step can return it. */
INLINE bool interleave_give_up(struct walk *walk, enum walk_end end) {
    interleave_place(walk, 0);
    walk->interpreted.native_count = 0;
    return walk_end(walk, end);
}

/* `code` is from code_finish(), or 0 if it could not be read. False when the walk has ended. */
INLINE bool interleave_stage(struct walk *walk, __u64 code, __u64 position) {
    struct interpretation *state = &walk->interpreted;
    __u64 count = state->staged_count;
    OPAQUE(count);
    if (count >= USER_FRAMES_MAX)
        return interleave_give_up(walk, WALK_TOO_DEEP);
    if (!code || position > CODE_POSITION_UNKNOWN)
        position = CODE_POSITION_UNKNOWN;
    state->staged[count] = frame_pack(TAG_INTERPRETED, code << CODE_POSITION_BITS | position);
    state->staged_count = count + 1;
    return true;
}

/* Descriptions of code */

INLINE void code_begin(struct walk *walk) {
    struct code_event *code = &walk->interpreted.code;
    code->size = 0;
    code->id = walk->interpreted.entry.walker;
}

INLINE void code_add(struct walk *walk, __u64 word) {
    struct code_event *code = &walk->interpreted.code;
    __u64 size = code->size;
    OPAQUE(size);
    if (size >= CODE_WORDS_MAX)
        return;
    code->words[size] = word;
    code->size = size + 1;
    code->id = hash_mix(code->id, word);
}

static long code_copy_word(__attribute__((unused)) __u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct interpretation *state = &walk->interpreted;
    if (!walk_read(walk, state->copy_from))
        return 1;
    __u64 bytes = state->copy_bytes < 8 ? state->copy_bytes : 8;
    code_add(walk, walk->word & NEVER >> (64 - 8 * bytes) % 64);
    state->copy_from += 8;
    state->copy_bytes -= bytes;
    return 0;
}

/* Add bytes of the process, from an aligned address, and zeroes up to a whole word. */
SUBPROGRAM int code_copy(struct walk *walk, __u64 address, __u32 bytes) {
    if (!walk || bytes > 8 * CODE_WORDS_MAX)
        return false;
    struct walk *context = walk;
    walk->interpreted.copy_from = address;
    walk->interpreted.copy_bytes = bytes;
    walk->interpreted.bytes_copied += bytes;
    bpf_loop((bytes + 7) / 8, code_copy_word, &context, 0);
    return !walk->interpreted.copy_bytes;
}

/* Send the description unless the daemon has it, and return its id. */
INLINE __u64 code_finish(struct walk *walk) {
    struct code_event *code = &walk->interpreted.code;
    __u64 id = code->id = hash_finish(code->id) >> (64 - CODE_ID_BITS), size = code->size;
    __u64 *slot = seen_slot(id);
    OPAQUE(size);
    if (!slot || *slot == id || size > CODE_WORDS_MAX)
        return id;
    code->type = EVENT_CODE;
    code->build = walk->interpreted.build;
    if (event_send(code, __builtin_offsetof(struct code_event, words) + 8 * size, false))
        *slot = id;
    return id;
}
