/* SipHash-1-3, by Aumasson and Bernstein: a keyed hash for input that someone else chooses. Without
 * the key, nobody can find two inputs with one hash. It also compiles for the host. */
#pragma once

#include <linux/types.h>

#define SIPHASH_INLINE static inline __attribute__((always_inline))

struct siphash_key {
    __u64 low, high;
};

struct siphash {
    __u64 v0, v1, v2, v3;
};

SIPHASH_INLINE __u64 siphash_rotate(__u64 word, int bits) {
    return word << bits | word >> (64 - bits);
}

SIPHASH_INLINE void siphash_round(struct siphash *state) {
    state->v0 += state->v1;
    state->v1 = siphash_rotate(state->v1, 13) ^ state->v0;
    state->v0 = siphash_rotate(state->v0, 32);
    state->v2 += state->v3;
    state->v3 = siphash_rotate(state->v3, 16) ^ state->v2;
    state->v0 += state->v3;
    state->v3 = siphash_rotate(state->v3, 21) ^ state->v0;
    state->v2 += state->v1;
    state->v1 = siphash_rotate(state->v1, 17) ^ state->v2;
    state->v2 = siphash_rotate(state->v2, 32);
}

SIPHASH_INLINE struct siphash siphash_begin(struct siphash_key key) {
    return (struct siphash){key.low ^ 0x736f6d6570736575ULL, key.high ^ 0x646f72616e646f6dULL,
                            key.low ^ 0x6c7967656e657261ULL, key.high ^ 0x7465646279746573ULL};
}

/* The next eight bytes, little-endian. */
SIPHASH_INLINE void siphash_add(struct siphash *state, __u64 word) {
    state->v3 ^= word;
    siphash_round(state);
    state->v0 ^= word;
}

/* `rest` has the last `size` % 8 of the message's `size` bytes. */
SIPHASH_INLINE __u64 siphash_finish(struct siphash *state, __u64 rest, __u64 size) {
    siphash_add(state, rest | size << 56);
    state->v2 ^= 0xff;
    siphash_round(state);
    siphash_round(state);
    siphash_round(state);
    return state->v0 ^ state->v1 ^ state->v2 ^ state->v3;
}
