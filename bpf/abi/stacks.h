/* Frames, and the hashes that stand for stacks and threads.
 *
 * The keys of the count maps name threads and stacks by a 64-bit hash. What a hash stands for
 * crosses the event ring once, the first time that the hash is not in the `seen` array. */
#pragma once

#include <linux/types.h>

#define USER_FRAMES_MAX 384
#define KERNEL_FRAMES_MAX 127

/* A frame is one word, with its tag in the top two bits. */
enum frame_tag {
    TAG_NATIVE,      /* a file's id, and an offset in the file */
    TAG_JIT,         /* an address in the stack's process */
    TAG_INTERPRETED, /* a code object's id, and a position in it */
    TAG_KERNEL,      /* an address: these bits are set in all of the kernel's */
};

#define FRAME_TAG_SHIFT 62
#define FRAME_OFFSET_BITS 36
#define FILE_ID_MASK ((1U << (FRAME_TAG_SHIFT - FRAME_OFFSET_BITS)) - 1)

/* In a user stack, stands for frames that were left out. */
#define FRAME_OMITTED (~0ULL)
/* Comes before the library's frames in a thread that waits for Ruby's global lock. */
#define FRAME_GVL (~1ULL)
#define MARKER_GVL "[GVL]"

static inline __u64 frame_pack(enum frame_tag tag, __u64 rest) {
    return (__u64)tag << FRAME_TAG_SHIFT | rest;
}

static inline enum frame_tag frame_tag(__u64 frame) {
    return (enum frame_tag)(frame >> FRAME_TAG_SHIFT);
}

static inline __u64 frame_rest(__u64 frame) {
    return frame & ((1ULL << FRAME_TAG_SHIFT) - 1);
}

static inline __u32 frame_file_id(__u64 frame) {
    return (frame >> FRAME_OFFSET_BITS) & FILE_ID_MASK;
}

static inline __u64 frame_file_offset(__u64 frame) {
    return frame & ((1ULL << FRAME_OFFSET_BITS) - 1);
}

/* In the order of the profile's enum stack_end, which explains them. */
enum walk_end {
    WALK_WHOLE,
    WALK_TOO_DEEP,
    WALK_TABLE_PENDING,
    WALK_NO_TABLE,
    WALK_NO_ROW,
    WALK_UNSUPPORTED,
    WALK_UNREADABLE,
    WALK_NO_MAPPING,
    WALK_32_BIT,
    WALK_SKIPPED,
    WALK_END_COUNT,
};

/* Hashes below HASH_FIRST have fixed meanings and are never sent. */
enum fixed_hash {
    HASH_NONE,
    HASH_OUTSIDE, /* a waker out of scope */
    HASH_SKIPPED, /* a user stack that was not walked */
    HASH_FIRST,
};

static inline __u64 hash_mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

static inline __u64 hash_finish(__u64 hash) {
    hash = hash_mix(hash, hash >> 32);
    return hash < HASH_FIRST ? HASH_FIRST : hash;
}

_Static_assert(KERNEL_FRAMES_MAX <= USER_FRAMES_MAX, "both fit a stack_event");
