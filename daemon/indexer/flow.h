/* Rows for code that has no unwind information, such as all of musl, by following its instructions
 * from the functions' entries. Where a guess is needed and the code does not bear it out, there is
 * no row. */
#pragma once

#include "indexer/functions.h"

/* `entry_point` is where a process starts, or 0. */
void flow_read(struct rows *rows, const struct functions *functions, uint64_t entry_point);
