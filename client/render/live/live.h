/* `top` on a terminal. */
#pragma once

#include "client/analysis/top.h"

/* Runs until the user quits. Returns 0 or a logged error; -ENOTTY, not logged, for a terminal that
 * ncurses cannot drive. */
int live_run(const struct query *query, enum label label, enum top_order order, int64_t delay_ns);
