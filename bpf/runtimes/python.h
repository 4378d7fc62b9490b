/* The walker for CPython 3.11 to 3.14. It needs nothing to be known of the process: the thread's
 * state is found in its thread-specific data, and everything else from that state. */
#pragma once

#include "bpf/abi/python.h"
#include "bpf/runtimes/code.h"
#include "bpf/runtimes/interleave.h"

/* PyASCIIObject.state. Other text than ASCII follows two more words. */
#define STRING_CHARACTER_BYTES(state) ((state) >> 2 & 7)
#define STRING_COMPACT 0x20
#define STRING_ASCII 0x40
#define STRING_WIDE_HEADER_BYTES(layout) ((layout)->entry_owner ? 16 : 24)

#define STACK_REFERENCE_TAGS 3ULL
#define INSTRUCTION_BYTES 2

/* After this much of one stack's code has been read, its further frames go without lines. */
#define PYTHON_LINES_BUDGET (64ULL * 1024)

struct python_walk {
    __u64 frame_at; /* the member of the thread's state that leads to its frames */
    __u64 frame, cframe;
    __u64 code, code_id; /* of the last frame */
};

_Static_assert(sizeof(struct python_walk) <= sizeof(((struct interpreted_walk *)0)->walker_state),
               "the walker's state fits");

INLINE struct python_walk *python_of(struct walk *walk) {
    return (void *)walk->interpreted.walker_state;
}

INLINE const struct python_layout *python_layout_of(struct walk *walk) {
    return (void *)walk->interpreted.entry.layout;
}

/* Zero if it cannot be read. */
INLINE __u64 python_word(struct walk *walk, __u64 address) {
    return walk_read(walk, address) ? walk->word : 0;
}

/* The same for a smaller member, in the low bits. */
INLINE __u64 python_member(struct walk *walk, __u64 address) {
    return python_word(walk, address & ~7ULL) >> (address % 8 * 8);
}

/* Threads */

/* If the word at `address` points at this thread's PyThreadState, start from its frames. */
SUBPROGRAM int python_try_thread(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    const struct python_layout *layout = python_layout_of(walk);
    struct python_walk *python = python_of(walk);
    __u64 thread = python_word(walk, address);
    if (thread < LOWEST_ADDRESS ||
        python_word(walk, thread + layout->thread_id) != walk->interpreted.thread_pointer)
        return false;
    python->code = 0;
    python->frame_at = thread + layout->thread_frame;
    python->frame = python->cframe = python_word(walk, python->frame_at);
    if (layout->has_cframe && python->cframe)
        python->frame = python_word(walk, python->cframe + layout->cframe_frame);
    return true;
}

/* A thread's id is pthread_self(), which is the thread pointer, so its state can be told from the
 * values of other keys. */
SUBPROGRAM int python_begin(struct walk *walk) {
    if (!walk)
        return false;
    __u64 self = walk->interpreted.thread_pointer;
    for (__u64 key = 0; key < THREAD_KEYS_INLINE; key++)
        if (python_try_thread(walk, self + GLIBC_THREAD_VALUE_OFFSET(key)))
            return true;
    __u64 values = python_word(walk, self + MUSL_THREAD_VALUES_OFFSET);
    for (__u64 key = 0; key < THREAD_KEYS_INLINE && values; key++)
        if (python_try_thread(walk, values + 8 * key))
            return true;
    return false;
}

/* Code */

INLINE bool python_add_part(struct walk *walk, __u64 address, __u64 bytes, __u64 character_bytes) {
    code_add(walk, bytes | character_bytes << 32);
    return code_copy(walk, address, bytes);
}

/* Of a long string the end is kept: a path's last component, a nested function's own name. */
SUBPROGRAM int python_add_string(struct walk *walk, __u64 string) {
    if (!walk || !string)
        return false;
    const struct python_layout *layout = python_layout_of(walk);
    __u64 length = (__u32)python_word(walk, string + layout->string_length);
    __u64 state = python_member(walk, string + layout->string_state);
    if (!STRING_CHARACTER_BYTES(state))
        return false;
    __u64 bytes = state & STRING_COMPACT ? length * STRING_CHARACTER_BYTES(state) : 0;
    __u64 text = string + layout->string_ascii_text;
    if (!(state & STRING_ASCII))
        text += STRING_WIDE_HEADER_BYTES(layout);
    __u64 cut = bytes > CODE_TEXT_BYTES_MAX ? (bytes - CODE_TEXT_BYTES_MAX + 7) & ~7ULL : 0;
    return python_add_part(walk, text + cut, bytes - cut, STRING_CHARACTER_BYTES(state));
}

/* A table that is cut short is still read, as far as it goes. */
INLINE void python_add_lines(struct walk *walk, __u64 table) {
    const struct python_layout *layout = python_layout_of(walk);
    if (walk->interpreted.bytes_copied > PYTHON_LINES_BUDGET)
        return;
    __u64 bytes = python_word(walk, table + layout->bytes_size);
    python_add_part(walk, table + layout->bytes_text,
                    bytes < PYTHON_LINES_BYTES_MAX ? bytes : PYTHON_LINES_BYTES_MAX, 1);
}

/* Set code_id. The names are read each time, since the allocator hands out the addresses of a code
 * object and of its strings again at once. False for the interpreter's own shim around __init__,
 * which is named after itself and which tracebacks leave out too. */
INLINE bool python_describe(struct walk *walk, __u64 code) {
    const struct python_layout *layout = python_layout_of(walk);
    struct python_walk *python = python_of(walk);
    __u64 first_line = (__u32)python_member(walk, code + layout->code_first_line);
    __u64 file = python_word(walk, code + layout->code_file);
    __u64 name = python_word(walk, code + layout->code_name);
    __u64 lines = python_word(walk, code + layout->code_lines);
    if (name && name == file && !first_line)
        return false;

    python->code = code;
    python->code_id = 0;
    code_begin(walk, WALKER_PYTHON);
    code_add(walk, first_line);
    /* Both are tried, so that both pages of a sleeper are asked for at once. */
    bool named = python_add_string(walk, name);
    if (python_add_string(walk, file) && named) {
        python_add_lines(walk, lines);
        python->code_id = code_finish(walk);
    }
    return true;
}

/* Frames */

/* Take one frame. False when the walk has ended. */
INLINE bool python_step(struct walk *walk) {
    const struct python_layout *layout = python_layout_of(walk);
    struct python_walk *python = python_of(walk);
    __u64 frame = python->frame;
    if (!frame)
        return false;
    if (!walk_read(walk, frame + layout->frame_previous))
        return interleave_abort(walk, WALK_UNREADABLE);
    python->frame = walk->word;

    __u64 code = python_word(walk, frame + layout->frame_code) & ~STACK_REFERENCE_TAGS;
    __u64 instruction = python_word(walk, frame + layout->frame_instruction);
    __u8 entry = python_member(walk, frame + layout->frame_entry);
    if (layout->entry_owner && entry >= layout->entry_owner)
        return interleave_place(walk, frame);

    /* Before its first instruction, a frame may point at the one before that. */
    __s64 offset = (__s64)(instruction - code - layout->code_instructions);
    __u64 position = offset == -INSTRUCTION_BYTES ? 0 : (__u64)offset / INSTRUCTION_BYTES;
    if ((code == python->code || python_describe(walk, code)) &&
        !interleave_stage(walk, python->code_id, position))
        return false;
    if (layout->entry_owner || !entry)
        return true;
    __u64 cframe = python->cframe;
    python->cframe = python_word(walk, cframe + layout->cframe_previous);
    return interleave_place(walk, cframe);
}
