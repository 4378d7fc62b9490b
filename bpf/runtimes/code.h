/* Describes a function of a runtime to the daemon. A walker calls code_begin(), adds words and
 * bytes in a format of its own, and gets the description's id from code_finish(). */
#pragma once

#include "bpf/unwind/walk.h"

/* A process chooses its descriptions. If it could work out their ids, it could choose that of
 * another process's function, and so supply its name. So the hash starts from a secret, and
 * multiplies by another, without which a change in one word could be undone in the next. */
INLINE void code_begin(struct walk *walk, enum walker walker) {
    struct code_event *code = &walk->interpreted.code;
    code->size = 0;
    code->walker = walker;
    code->id = settings.code_secret[0] + walker;
}

INLINE void code_add(struct walk *walk, __u64 word) {
    struct code_event *code = &walk->interpreted.code;
    __u64 size = code->size;
    OPAQUE(size);
    if (size >= CODE_WORDS_MAX)
        return;
    code->words[size] = word;
    code->size = size + 1;
    code->id = hash_mix(code->id, word) * (settings.code_secret[1] | 1);
}

static long code_copy_word(__attribute__((unused)) __u32 step, struct walk **context) {
    struct walk *walk = *context;
    struct interpreted_walk *state = &walk->interpreted;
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

/* Add a text, from any address. It sets walk->unreadable if it fails. */
SUBPROGRAM int code_add_text(struct walk *walk, __u64 address, __u64 bytes, __u64 character_bytes) {
    if (!walk || bytes > sizeof(walk->copied))
        return 0;
    __u64 *words = (__u64 *)walk->copied;
    words[(bytes - 1) / 8 % (sizeof(walk->copied) / 8)] = 0;
    if (!walk_copy(walk, address, bytes))
        return 0;
    code_add(walk, bytes | character_bytes << 32);
    for (__u64 i = 0; i < sizeof(walk->copied) / 8 && 8 * i < bytes; i++)
        code_add(walk, words[i]);
    return 0;
}

/* `code` is from code_finish(), or 0 if it could not be read. */
INLINE __u64 code_frame(__u64 code, __u64 position) {
    if (!code || position > CODE_POSITION_UNKNOWN)
        position = CODE_POSITION_UNKNOWN;
    return frame_pack(TAG_INTERPRETED, code << CODE_POSITION_BITS | position);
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
    if (event_send(code, __builtin_offsetof(struct code_event, words) + 8 * size, false))
        *slot = id;
    return id;
}
