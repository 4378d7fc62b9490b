/* A block of times, which follows a block of weights and has the records that its rows sum. */
#pragma once

#include "format/format.h"
#include "profile/times.h"

/* A block of weights ends once its rows have so many times, and a row keeps at most the second. */
#define BLOCK_TIMES_USUAL 65536
#define ROW_TIMES_MAX (BLOCK_TIMES_MAX - BLOCK_TIMES_USUAL)

/* The times of some rows. All zeroes is an empty one. */
struct block_times {
    VECTOR(int64_t) counts; /* for each row: how many it has, less how many are expected */
    VECTOR(struct stored_time) times;
};

void block_times_clear(struct block_times *block);

/* Add the next row, which is the sum of these samples. The timed ones are in order of time. */
void block_times_add(struct block_times *block, const struct sample *row,
                     const struct sample *samples, size_t count, int64_t span_start_ns);

/* Add the sheets to the draft, and empty the block. */
void block_times_write(struct block_times *block, struct block_draft *draft);

/* Append the records of `rows`. `from` is NULL if they have no block of times. False if that is
 * malformed. `block` is working memory. */
bool block_times_read(struct block_times *block, const struct block *from,
                      const struct directory *directory, const sample_vector *rows,
                      sample_vector *into);
