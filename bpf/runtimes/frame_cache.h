/* Remembers the frames that a place in generated code stands for, since naming them takes dozens of
 * reads. Code is freed and its memory used again, so an entry has witnesses: words of the process
 * that change when that happens. The daemon creates the map when it first meets such a runtime. */
#pragma once

#include "bpf/runtimes/code.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(max_entries, FRAME_CACHE_SLOTS);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct cached_frames));
        });
} frame_caches SEC(".maps");

INLINE struct cached_frames *frame_cache_slot(__u64 key) {
    void *cache = bpf_map_lookup_elem(&frame_caches, &(__u32){0});
    return cache ? bpf_map_lookup_elem(cache, &(__u32){key % FRAME_CACHE_SLOTS}) : NULL;
}

/* Witnesses are strong, but not perfect. With this in its key, an entry lasts for at most 2^32 ns.
 */
INLINE __u64 frames_epoch(__u64 address) {
    return (ticks_ns() + (address << 24)) >> 32;
}

/* Of the walk's entry, and of its witnesses as they are now. Other CPUs write to the slots, so this
 * also shows an entry that is torn. */
SUBPROGRAM __u64 frames_check(struct walk *walk) {
    if (!walk)
        return 0;
    const struct cached_frames *entry = &walk->generated.cached;
    __u64 check = hash_mix(entry->key, (__u64)entry->value << 32 | entry->count);
    for (int i = 0; i < CACHED_WITNESSES && entry->witnesses[i]; i++)
        check = hash_mix(check, walk_peek(walk, entry->witnesses[i], 8));
    for (__u32 i = 0; i < CACHED_FRAMES && i < entry->count; i++)
        check = hash_mix(check, entry->frames[i]);
    return check;
}

INLINE bool frame_is_described(__u64 frame) {
    __u64 id = frame_rest(frame) >> CODE_POSITION_BITS;
    const __u64 *slot = seen_slot(id);
    return slot && *slot == id;
}

/* Start an entry, for the frames that are pushed until frames_remember(). */
INLINE void frames_begin(struct walk *walk, __u64 key) {
    struct cached_frames *entry = &walk->generated.cached;
    entry->key = key;
    entry->count = entry->value = entry->witnesses[0] = entry->witnesses[1] = 0;
    walk->generated.is_incomplete = walk->unreadable = false;
}

/* Push the frames of an entry, and leave it in walk->generated.cached. Without one, start it.
 *
 * The walk of a sleeper need not wait for the witnesses to be copied: it is repeated then. */
SUBPROGRAM int frames_recall(struct walk *walk, __u64 key) {
    if (!walk)
        return false;
    struct cached_frames *entry = &walk->generated.cached;
    const struct cached_frames *slot = frame_cache_slot(key);
    walk->unreadable = false;
    bool holds = slot && slot->key == key;
    if (holds) {
        *entry = *slot;
        holds = entry->key == key && (frames_check(walk) == entry->check ||
                                      (walk->unreadable && walk_will_repeat(walk)));
    }
    for (__u32 i = 0; holds && i < CACHED_FRAMES && i < entry->count; i++)
        holds = frame_is_described(entry->frames[i]);
    if (!holds) {
        frames_begin(walk, key);
        return false;
    }
    for (__u32 i = 0; i < CACHED_FRAMES && i < entry->count; i++) {
        walk_note_stack_pointer(walk);
        walk_push(walk, entry->frames[i]);
    }
    return true;
}

/* Push a frame of the code that has just been described, or of unknown code if a read failed. */
SUBPROGRAM int frames_push(struct walk *walk, __u64 position) {
    if (!walk)
        return 0;
    struct generated_walk *state = &walk->generated;
    __u64 frame = code_frame(walk->unreadable ? 0 : code_finish(walk), position);
    walk_note_stack_pointer(walk);
    walk_push(walk, frame);
    __u64 count = state->cached.count++;
    OPAQUE(count);
    if (count < CACHED_FRAMES)
        state->cached.frames[count] = frame;
    state->is_incomplete |= walk->unreadable || count >= CACHED_FRAMES;
    walk->unreadable = false;
    return 0;
}

SUBPROGRAM int frames_remember(struct walk *walk) {
    if (!walk || walk->generated.is_incomplete)
        return 0;
    struct cached_frames *entry = &walk->generated.cached, *slot = frame_cache_slot(entry->key);
    entry->check = frames_check(walk);
    if (slot && !walk->unreadable)
        *slot = *entry;
    return 0;
}

/* An interpreter's frame has no witnesses: its key is made of all that identifies it, with
 * code_begin() and code_add(). Returns the frame, or 0 and the key for frame_remember(). */
SUBPROGRAM __u64 frame_recall(struct walk *walk) {
    if (!walk)
        return 0;
    __u64 id = hash_mix(walk->interpreted.code.id, walk->process);
    __u64 key = walk->generated.cached.key = hash_finish(id + frames_epoch(id >> 56));
    const volatile struct cached_frames *slot = frame_cache_slot(key);
    if (!slot || slot->key != key)
        return 0;
    __u64 frame = slot->frames[0];
    return slot->check == hash_mix(key, frame) && frame_is_described(frame) ? frame : 0;
}

/* Returns the frame. */
SUBPROGRAM __u64 frame_remember(struct walk *walk, __u64 frame) {
    struct cached_frames *slot =
        walk && !walk->unreadable ? frame_cache_slot(walk->generated.cached.key) : NULL;
    if (slot) {
        slot->key = walk->generated.cached.key;
        slot->frames[0] = frame;
        slot->check = hash_mix(walk->generated.cached.key, frame);
    }
    return frame;
}

/* An entry can also hold just a number. Returns NEVER if there is none. */
SUBPROGRAM __u64 number_recall(__u64 key) {
    const volatile struct cached_frames *slot = frame_cache_slot(key);
    if (!slot || slot->key != key)
        return NEVER;
    __u64 value = slot->value;
    return slot->check == hash_mix(key, value) ? value : NEVER;
}

SUBPROGRAM int number_remember(__u64 key, __u32 value) {
    struct cached_frames *slot = frame_cache_slot(key);
    if (slot) {
        slot->key = key;
        slot->value = value;
        slot->check = hash_mix(key, value);
    }
    return 0;
}
