/* A comparison as tables, or as JSON if the query asks for that. */
#pragma once

#include "client/analysis/diff.h"

struct diff_view {
    bool by_total;
    bool all;     /* show the differences inside sampling noise too */
    size_t limit; /* of the rows in each table; 0 for all */
};

void diff_print(const struct comparison *comparison, const struct query *query,
                const struct diff_view *view);
