/* Reads V8's strings, and finds a function's line by counting those of its script. */
#pragma once

#include "bpf/abi/v8.h"
#include "bpf/runtimes/frame_cache.h"

/* A pointer has its lowest bit set, and a small integer is in the high half of a word. These
 * offsets and bits are the same in all versions that the daemon accepts. */
#define V8_IS_POINTER(word) ((word)&1)
#define V8_MAP_TYPE 12
#define V8_STRING_LENGTH 12
#define V8_STRING_FIRST 16 /* its characters, or the string that it is made from */
#define V8_STRING_SECOND 24
#define V8_FIRST_OTHER_TYPE 128 /* those below are of strings */
#define V8_STRING_SHAPE(type) ((type)&7)
#define V8_STRING_ONE_BYTE 8
#define V8_STRING_UNCACHED 16 /* an external one, without the address of its characters */
#define V8_SCRIPT_SOURCE 8
#define V8_SCRIPT_LINE_OFFSET 24
#define V8_TYPE_NONE 0xffff

enum v8_shape {
    V8_FLAT,
    V8_JOINED,
    V8_EXTERNAL,
    V8_SLICE,
    V8_FORWARDED = 5
};

#define V8_STRING_STEPS_MAX 32
#define V8_PENDING_STRINGS 8
/* Lines are counted from the nearest mark, of which a script has one after each so many bytes. One
 * walk reads only so much, so the last functions of a new, large script go without lines at first.
 */
#define V8_MARK_BYTES 8192
#define V8_MARKS_TRIED 4
#define V8_READING_BUDGET (16ULL * V8_MARK_BYTES)

struct v8_walk {
    __u64 pending[V8_PENDING_STRINGS], pending_count; /* the earlier parts of a joined string */
    __u64 room;
    __u64 text, length, width; /* of a string's characters */
    __u64 script_key, at, end, lines;
    /* v8_inlining.h */
    __u64 known_map, header, calls, literals, position;
    __u64 number, shift, has_step;
    __u64 frame_key, first_frame, is_incomplete;
};

_Static_assert(sizeof(struct v8_walk) <= sizeof(((struct generated_walk *)0)->walker_state),
               "the walker's state fits");

INLINE struct v8_walk *v8_of(struct walk *walk) {
    return (void *)walk->generated.walker_state;
}

INLINE const struct v8_layout *v8_layout_of(struct walk *walk) {
    return (void *)walk->generated.entry.layout;
}

INLINE __u64 v8_member(struct walk *walk, __u64 object, __u64 offset) {
    return walk_peek(walk, object - 1 + offset, 8);
}

/* While the collector moves an object, the old copy has the new one's address in place of its map.
 */
SUBPROGRAM __u32 v8_type(struct walk *walk, __u64 object) {
    if (!walk || !V8_IS_POINTER(object))
        return V8_TYPE_NONE;
    __u64 map = v8_member(walk, object, 0);
    if (!V8_IS_POINTER(map))
        map = walk_peek(walk, map, 8);
    __u32 type = walk_peek(walk, map - 1 + V8_MAP_TYPE, 2);
    return walk->unreadable ? V8_TYPE_NONE : type;
}

/* Set `text`, `length` and `width` if the string's characters are in one place. Else return the
 * string that holds its end, and leave the rest pending. Returns 0 when there is no more to do. */
SUBPROGRAM __u64 v8_open_string(struct walk *walk, __u64 string) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    __u32 type = v8_type(walk, string);
    v8->length = 0;
    if (type >= V8_FIRST_OTHER_TYPE)
        return 0;
    if (V8_STRING_SHAPE(type) == V8_FORWARDED)
        return v8_member(walk, string, V8_STRING_FIRST);
    if (V8_STRING_SHAPE(type) == V8_JOINED) {
        v8->pending[v8->pending_count++ % V8_PENDING_STRINGS] =
            v8_member(walk, string, V8_STRING_FIRST);
        walk->unreadable |= v8->pending_count > V8_PENDING_STRINGS;
        return v8_member(walk, string, V8_STRING_SECOND);
    }
    v8->length = walk_peek(walk, string - 1 + V8_STRING_LENGTH, 4);
    v8->text = 0;
    if (V8_STRING_SHAPE(type) == V8_SLICE) {
        v8->text = v8_member(walk, string, V8_STRING_SECOND) >> 32;
        string = v8_member(walk, string, V8_STRING_FIRST);
        if (V8_STRING_SHAPE(v8_type(walk, string)) == V8_FORWARDED)
            string = v8_member(walk, string, V8_STRING_FIRST);
        type = v8_type(walk, string);
    }
    v8->width = type & V8_STRING_ONE_BYTE ? 1 : 2;
    v8->text *= v8->width;
    if (V8_STRING_SHAPE(type) == V8_FLAT)
        v8->text += string - 1 + V8_STRING_FIRST;
    else if (V8_STRING_SHAPE(type) == V8_EXTERNAL && !(type & V8_STRING_UNCACHED))
        v8->text += v8_member(walk, string, V8_STRING_SECOND);
    else
        v8->length = 0;
    return 0;
}

/* Open the next part of a string that has characters, from its end, and return what is left. */
INLINE __u64 v8_next_part(struct walk *walk, __u64 string) {
    struct v8_walk *v8 = v8_of(walk);
    string = v8_open_string(walk, string);
    if (string || !v8->pending_count)
        return string;
    return v8->pending[--v8->pending_count % V8_PENDING_STRINGS];
}

SUBPROGRAM int v8_add_part(struct walk *walk) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    __u64 bytes = v8->length * v8->width, kept = min_u64(bytes, v8->room & -v8->width);
    if (kept)
        code_add_text(walk, v8->text + bytes - kept, kept, v8->width);
    v8->room -= kept;
    return 0;
}

/* Add a string, or its end. Returns whether it has any characters; anything but a string has none.
 */
SUBPROGRAM int v8_add_string(struct walk *walk, __u64 string) {
    if (!walk)
        return false;
    struct v8_walk *v8 = v8_of(walk);
    v8->pending_count = 0;
    v8->room = CODE_TEXT_BYTES_MAX;
    for (int i = 0; i < V8_STRING_STEPS_MAX && string && v8->room; i++) {
        string = v8_next_part(walk, string);
        v8_add_part(walk);
    }
    return v8->room < CODE_TEXT_BYTES_MAX;
}

/* Lines */

/* How many of the characters in a word are newlines. */
INLINE __u64 v8_newlines_in(__u64 word, __u64 width) {
    __u64 ones = width == 1 ? 0x0101010101010101ULL : 0x0001000100010001ULL;
    __u64 bits = 8 * width, low = ones * ((1ULL << (bits - 1) % 64) - 1);
    word ^= ones * '\n';
    __u64 zeroes = ~(((word & low) + low) | word | low);
    return (zeroes >> (bits - 1) % 64) * ones >> (64 - bits) % 64;
}

SUBPROGRAM int v8_count_block(struct walk *walk) {
    if (!walk)
        return false;
    struct v8_walk *v8 = v8_of(walk);
    __u64 bytes = min_u64(v8->end - v8->at, sizeof(walk->copied)), width = v8->width == 1 ? 1 : 2;
    if (bytes < sizeof(walk->copied))
        __builtin_memset(walk->copied, 0, sizeof(walk->copied));
    walk_copy(walk, v8->text + v8->at, bytes);
    for (__u64 i = 0; i < sizeof(walk->copied) / 8; i++)
        v8->lines += v8_newlines_in(((const __u64 *)walk->copied)[i], width);
    v8->at += bytes;
    walk->generated.spent += bytes;
    if (v8->at % V8_MARK_BYTES == 0 && !walk->unreadable) {
        number_remember(hash_mix(v8->script_key, v8->at), v8->lines);
        if (v8->at > number_recall(v8->script_key) + 1)
            number_remember(v8->script_key, v8->at);
    }
    return v8->at < v8->end && walk->generated.spent < V8_READING_BUDGET;
}

static long v8_count_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(!v8_count_block(*walk));
}

/* Set `at` and `lines` from the nearest mark before `end`. The script's own entry has its last. */
SUBPROGRAM int v8_find_mark(struct walk *walk) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    __u64 last = number_recall(v8->script_key);
    v8->at = min_u64(v8->end & -V8_MARK_BYTES, last);
    for (int i = 0; i < V8_MARKS_TRIED && v8->at; i++, v8->at -= V8_MARK_BYTES)
        if ((v8->lines = number_recall(hash_mix(v8->script_key, v8->at))) != NEVER)
            return 0;
    if (v8->at) /* the cache has lost them */
        number_remember(v8->script_key, 0);
    v8->at = v8->lines = 0;
    return 0;
}

/* The line of a position in a script, or 0. V8 works out where lines end only when it needs them.
 * `script_key` has been set. */
SUBPROGRAM __u32 v8_find_line(struct walk *walk, __u64 script, __u64 position) {
    if (!walk)
        return 0;
    struct v8_walk *v8 = v8_of(walk);
    __u64 source = v8_member(walk, script, V8_SCRIPT_SOURCE);
    v8->pending_count = v8->length = 0;
    /* The parser has flattened it, so any second part is empty. */
    for (int i = 0; i < V8_PENDING_STRINGS && source && !v8->length; i++)
        source = v8_next_part(walk, source);
    if (walk->unreadable || source || position >= v8->length)
        return 0;
    v8->end = position * v8->width;
    v8_find_mark(walk);
    const struct memory_copy *copy = walk->from_copy ? memory_copy_get() : NULL;
    bool has_room = walk->generated.spent < V8_READING_BUDGET &&
                    (!copy || copy->bytes_used < MEMORY_COPY_BYTES / 2);
    struct walk *context = walk;
    if (has_room)
        bpf_loop(V8_READING_BUDGET / sizeof(walk->copied), v8_count_step, &context, 0);
    if (v8->at == v8->end && !walk->unreadable)
        return v8->lines + 1 + (v8_member(walk, script, V8_SCRIPT_LINE_OFFSET) >> 32);
    walk->generated.is_incomplete = true;
    walk->unreadable = false;
    return 0;
}
