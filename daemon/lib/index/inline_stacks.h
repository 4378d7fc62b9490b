/* Source lines and inlined functions, as the indexer's "lines" job answers for a request of sorted
 * 64-bit addresses:
 *
 *   a byte                 enum lines_state
 *   for each address       a count, then that many locations, from the outermost
 *   a location             its function and its file, both strings, and its line
 *   a string               0 and its text with a NUL, the first time; then its number, from 1
 *
 * Numbers are ULEB128. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#define INLINE_DEPTH_MAX 128

enum lines_state {
    LINES_READ,
    LINES_ABSENT,
    LINES_UNREADABLE,
    LINES_LACK_SHARED_FILE, /* the one that dwz split off, which has most names */
};

/* Any part may be empty. In all but the innermost, the line is that of the inlined call. */
struct location {
    const char *function, *file;
    uint32_t line;
};

struct inline_stacks {
    enum lines_state state;
    VECTOR(struct location) locations;
    VECTOR(uint32_t) starts; /* address N has the locations from starts[N] to starts[N + 1] */
};

/* -EBADMSG unless it is an answer for that many addresses. The strings are borrowed from it. */
int inline_stacks_parse(struct cursor answer, size_t address_count, struct inline_stacks **ret);
void inline_stacks_free(struct inline_stacks *inlined);
DEFINE_AUTO(inline_stacks)
