/* The three views of `lookback report` on stdout: as a table, or as JSON if the query asks for
 * that. */
#pragma once

#include "client/analysis/groups.h"
#include "client/render/tables.h"

void report_print_functions(const struct answer *answer, const struct functions *functions,
                            const function_weights *rows, bool by_total);
/* `min_share` and `limit` are as for call_tree_lines(). */
void report_print_calls(const struct answer *answer, const struct call_tree *tree, double min_share,
                        size_t limit);
/* The `rows` heaviest groups, which have their hottest functions. */
void report_print_groups(const struct answer *answer, const struct groups *groups, size_t rows);
