/* What changed, on stdout. */
#pragma once

#include "client/analysis/diff.h"

void diff_print(const struct comparison *comparison, const struct diff *diff);
/* `diff` is NULL if a side is empty. */
void diff_print_json(const struct comparison *comparison, const struct diff *diff);

/* Folded text with two counts, the first scaled to the second's exposure. Returns 0 or -errno. */
int comparison_print_folded(const struct comparison *comparison, const struct grouping *by);
