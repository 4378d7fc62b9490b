/* What changed, on stdout. */
#pragma once

#include "client/analysis/diff.h"

void diff_print(const struct comparison *comparison);
void diff_print_json(const struct comparison *comparison);

/* Folded text with two counts, the first scaled to the second's exposure. Returns 0 or -errno. */
int comparison_print_folded(const struct comparison *comparison);
