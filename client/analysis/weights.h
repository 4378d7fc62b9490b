/* What all analyses use: sums of weights by key, in a hash table or in a vector. */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "base/table.h"
#include "profile/track.h"

static inline void weights_add(struct table *weights, uint64_t key, uint64_t weight) {
    if (weight)
        table_insert(weights, key)->number += weight;
}

/* The key with the greatest weight, and the lowest of equals; 0 if there is none. */
uint64_t weights_heaviest(const struct table *weights);

/* All `weights->count` entries, heaviest first. The caller frees them. */
struct table_entry *weights_sorted(const struct table *weights);

/* The numbers below `count`, in the order of `compare`. The caller frees them. */
uint32_t *indexes_sorted(size_t count, int (*compare)(const void *, const void *, void *),
                         void *context);

/* A key that is the same in every profile, as a string's index is not. */
static inline uint64_t text_hash(const char *text, uint64_t seed) {
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static inline double percent_of_real(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}

static inline double percent_of(uint64_t part, uint64_t whole) {
    return percent_of_real((double)part, (double)whole);
}
