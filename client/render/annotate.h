/* Listings as tables and as JSON. Shares are of the function's total. */
#pragma once

#include "client/analysis/annotate/listing.h"
#include "client/query/answer.h"

struct annotation {
    const struct answer *answer;
    const struct function_match *match;
    uint64_t self;
    listing lines, instructions;
};

/* Whichever listing has rows. */
void annotation_print(const struct annotation *annotation);
/* `match` may be NULL here, if there is no such function. */
void annotation_print_json(const struct annotation *annotation);
