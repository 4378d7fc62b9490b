/* Lets whoever maps an index or a perf map keep look-ups from the pages that would have to wait for
 * the disk. Such a look-up finds nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All zeroes allows everything. */
struct guard {
    bool (*is_readable)(void *context, const void *start, size_t size);
    void *context;
};

static inline bool guard_allows(const struct guard *guard, const void *start, size_t size) {
    return !guard->is_readable || guard->is_readable(guard->context, start, size);
}
