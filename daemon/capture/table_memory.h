/* The kernel's memory for unwind tables: one range of words, of which only the chunks in use exist.
 * To add or remove a chunk waits for an RCU grace period, so a worker does it. */
#pragma once

#include "base/worker.h"
#include "capture/capture.h"

struct table_memory;

/* `changed` is called when the worker is collected, with the -errno of chunks that it could not
 * add, which are then no longer wanted; or 0. */
int table_memory_new(const struct capture *capture, void (*changed)(void *context, int error),
                     void *context, struct table_memory **ret);
/* `changed` is not called again. */
void table_memory_free(struct table_memory *memory);
struct worker *table_memory_worker(const struct table_memory *memory);

uint64_t table_memory_capacity_words(const struct table_memory *memory);
/* The size of the chunks that exist now. */
uint64_t table_memory_bytes(const struct table_memory *memory);

/* The first two say which words are wanted. The third adds and removes chunks to match. */
void table_memory_want_none(struct table_memory *memory);
void table_memory_want(struct table_memory *memory, uint64_t first_word, uint64_t count);
void table_memory_apply(struct table_memory *memory);

bool table_memory_has(const struct table_memory *memory, uint64_t first_word, uint64_t count);
/* Only for words of which table_memory_has() is true. */
int table_memory_write(struct table_memory *memory, uint64_t first_word, const uint32_t *words,
                       uint64_t count);
