/* A function's source or instructions, with the weight of each. */
#pragma once

#include "client/analysis/annotate/code_weights.h"
#include "client/debuginfo/search.h"

struct listing_row {
    struct code_weight code; /* without weight, it is there for context */
    char *text;              /* safe to print; NULL if it was not found */
    bool after_gap;
};
typedef VECTOR(struct listing_row) listing;

static inline void listing_clear(listing *rows) {
    VECTOR_FOREACH(row, rows)
        free(row->text);
    VECTOR_FREE(rows);
}
#define AUTO_LISTING CLEANUP(listing_clear) listing

struct listing_options {
    const struct profile *profile;
    const struct search *search;
    const struct function_match *match;
    uint32_t context; /* rows to show around each that has weight */
    const string_list *source_dirs;
    int64_t recorded_ns; /* source that changed after this may not be what ran; 0 if not known */
};

/* Both append a row at least for each line or address that has weight. Its text comes from
 * debuginfo/, which logs what it cannot find. */

/* The files come from the heaviest. */
void listing_of_source(const struct listing_options *options, listing *rows);
/* A caller's weight goes to its call instruction. */
void listing_of_instructions(const struct listing_options *options, listing *rows);
