/* The builds of runtimes that have been met, by the numbers that the BPF programs know them by.
 * They are few, and are never forgotten. */
#pragma once

#include "runtimes/runtime.h"

struct known_build {
    struct runtime_build build;
    char *path;         /* of the first file that held it */
    uint64_t processes; /* seen to run it */
};

/* All zeroes is none. */
struct builds {
    struct known_build by_number[RUNTIME_BUILDS_MAX];
    uint32_t last; /* the highest number */
    VECTOR(const char *) symbols;
};

void builds_clear(struct builds *builds);

/* For images_options.symbols. Borrowed. */
const char *const *builds_symbols(struct builds *builds);

/* The number of the build that a ready image holds; 0 for none, or if there are too many. */
uint32_t builds_recognise(struct builds *builds, const struct image *image);

/* NULL for 0. */
static inline const struct runtime *builds_runtime(const struct builds *builds, uint32_t number) {
    return number <= builds->last ? builds->by_number[number].build.runtime : NULL;
}
