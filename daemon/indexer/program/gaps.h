/* The code that no settled piece covers. */
#pragma once

#include "indexer/program/rows.h"

struct gaps {
    VECTOR(struct range) ranges; /* sorted, each within one segment's bytes */
};

/* For a local: `AUTO_VECTOR struct gaps gaps = gaps_find(rows);` */
struct gaps gaps_find(const struct rows *rows);

/* Add the trampolines that signal handlers return to, which in musl and Go have nothing but their
 * instructions to be known by. */
void gaps_read_sigreturns(struct rows *rows);
