/* An arena: memory allocated piece by piece and freed at once. All zeroes is an empty one. */
#pragma once

#include "base/vector.h"

struct arena {
    VECTOR(void *) blocks;
    char *block; /* the one being divided */
    size_t block_left;
};

/* Zeroed, and aligned for any integer or pointer. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
/* Take over memory from malloc(), such as the items of a finished vector, and return it. */
void *arena_adopt(struct arena *arena, void *memory);
void arena_clear(struct arena *arena);
