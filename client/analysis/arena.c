#include "client/analysis/arena.h"

#include <string.h>

#include "base/units.h"

#define BLOCK_SIZE (64 * KIB)

void *arena_adopt(struct arena *arena, void *memory) {
    VECTOR_PUSH(&arena->blocks, memory);
    return memory;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size) {
    size = roundup(count * size, sizeof(uint64_t));
    if (size >= arena->block_left) {
        arena->block_left = MAX(size, BLOCK_SIZE);
        arena->block = arena_adopt(arena, xcalloc(arena->block_left, 1));
    }
    arena->block_left -= size;
    return arena->block + arena->block_left;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size) {
    void *copy = arena_allocate(arena, 1, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

void arena_clear(struct arena *arena) {
    VECTOR_FOREACH(block, &arena->blocks)
        free(*block);
    VECTOR_FREE(&arena->blocks);
    arena->block_left = 0;
}
