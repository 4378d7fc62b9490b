/* Merges an interpreter's frames into the native ones that the unwinder found.
 *
 * Each time that native code calls an interpreter, the interpreter keeps some record of it on the
 * native stack. So a walker stages frames, leaf first, until it comes to that record, and places
 * them by its address: they replace the native frame that holds it. A walker whose interpreter
 * keeps no such record finds that frame itself, and flushes them there. */
#pragma once

#include "bpf/runtimes/code.h"

/* Move the next native frame to the stack. */
SUBPROGRAM int interleave_keep_native(struct walk *walk) {
    if (!walk)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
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
    const struct interpreted_walk *state = &walk->interpreted;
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

/* Move the staged frames to the stack. False once that is full. */
SUBPROGRAM int interleave_flush(struct walk *walk) {
    if (!walk)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
    for (__u64 i = 0; i < USER_FRAMES_MAX && i < state->staged_count; i++)
        if (!interleave_keep_staged(walk, i))
            return false;
    state->staged_count = 0;
    return true;
}

/* If the native walk ended before that frame, the staged ones follow its last, after a frame that
 * stands for the native ones in between. False once the stack is full. */
SUBPROGRAM int interleave_place(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
    for (int i = 0; i < USER_FRAMES_MAX && !interleave_is_at(walk, address); i++)
        if (!interleave_keep_native(walk))
            return false;
    if (state->staged_count && state->native_next >= state->native_count &&
        !walk_push(walk, FRAME_UNKNOWN))
        return walk_end(walk, WALK_TOO_DEEP);
    state->native_next += state->staged_count > 0;
    return interleave_flush(walk);
}

/* End the stack after the staged frames. Returns false, so that a step can return its result. */
INLINE bool interleave_abort(struct walk *walk, enum walk_end end) {
    interleave_place(walk, 0);
    walk->interpreted.native_count = 0;
    return walk_end(walk, end);
}

/* False when the walk has ended. */
INLINE bool interleave_stage(struct walk *walk, __u64 code, __u64 position) {
    struct interpreted_walk *state = &walk->interpreted;
    __u64 count = state->staged_count;
    OPAQUE(count);
    if (count >= USER_FRAMES_MAX)
        return interleave_abort(walk, WALK_TOO_DEEP);
    state->staged[count] = code_frame(code, position);
    state->staged_count = count + 1;
    return true;
}
