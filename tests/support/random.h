/* Seeded random numbers (SplitMix64), the same on every machine. */
#pragma once

#include <stdint.h>

static inline uint64_t random_next(uint64_t *state) {
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit) {
    return (random_next(state) >> 32) * limit >> 32;
}

/* Between 0 and 1, and neither. */
static inline double random_share(uint64_t *state) {
    return ((double)(random_next(state) >> 12) + 0.5) / (double)(UINT64_C(1) << 52);
}
