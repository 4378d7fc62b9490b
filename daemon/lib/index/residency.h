/* An index or a perf map may be a mapped file, and reading a page that is not resident would wait
 * for the disk. Its owner can supply a check for that. A look-up that fails it finds nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* If it is all zeroes, every page counts as resident. */
struct residency {
    bool (*is_resident)(void *context, const void *start, size_t size);
    void *context;
};

static inline bool residency_check(const struct residency *residency, const void *start,
                                   size_t size) {
    return !residency->is_resident || residency->is_resident(residency->context, start, size);
}
