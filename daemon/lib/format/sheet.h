/* A sheet is an array of structures, stored as columns of varints. Blocks hold sheets. A reader
 * skips sheets and columns that it does not know, and reads a missing column as zeroes. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/vector.h"

#define SHEET_ID_LIMIT 20

enum coding {
    CODING_PLAIN,
    CODING_FLAG,   /* plain, into a bool */
    CODING_SIGNED, /* zigzag */
    CODING_DELTA,  /* zigzag of the difference from the row before */
    CODING_BACK,   /* the row's index less the value */
};

/* An array is `count` columns with consecutive ids. One with the id 0 is not stored. */
struct column {
    uint8_t id, coding, size, count;
    uint16_t offset;
};

struct schema {
    unsigned id;
    size_t row_size, rows_max;
    const struct column *columns;
    size_t column_count;
};

/* A block being written. All zeroes is an empty one. */
struct block_draft {
    struct buffer bytes;
    VECTOR(size_t) column_ends; /* where the compressor should forget its statistics */
    struct buffer column;
    bool too_large;
};

void draft_add_sheet(struct block_draft *draft, const struct schema *schema, const void *rows,
                     size_t count);
/* Add the columns of another array, with as many rows, to the sheet that was added last. */
void draft_add_columns(struct block_draft *draft, const struct schema *schema, const void *rows,
                       size_t count);
void draft_add_strings(struct block_draft *draft, const struct schema *schema,
                       const char *const *strings, size_t count);
void draft_clear(struct block_draft *draft);

/* A block that was read. */
struct block {
    struct buffer bytes;
    struct sheet {
        size_t rows;
        struct cursor columns;
    } sheets[SHEET_ID_LIMIT];
};

/* Find the sheets in `bytes`. This and the decoders return false if the block is malformed. */
bool block_parse(struct block *block);

/* Whether its sheet has any of the schema's columns. Arrays are not looked for. */
bool block_has_columns(const struct block *block, const struct schema *schema);

/* `rows` and `strings` have room for block_rows(). The strings are borrowed from the block. */
bool block_decode(const struct block *block, const struct schema *schema, void *rows);
/* The same, but members without a column keep their values. */
bool block_decode_over(const struct block *block, const struct schema *schema, void *rows);
bool block_decode_strings(const struct block *block, const struct schema *schema,
                          const char **strings);

static inline size_t block_rows(const struct block *block, const struct schema *schema) {
    return MIN(block->sheets[schema->id].rows, schema->rows_max);
}

/* Replace a vector's items with a sheet's rows. */
#define BLOCK_READ(block, schema, vector) \
    block_decode(block, schema, VECTOR_RESIZE(vector, block_rows(block, schema)))
