/* The code that no committed region covers. */
#pragma once

#include "base/units.h"
#include "indexer/rows.h"

#define SMALL_FILE_BYTES (8 * MIB)
#define FUNCTION_ALIGNMENT_MAX 64
/* The most code without unwind information whose instructions are read. */
#define GAP_BYTES_MAX (16 * MIB)

/* Sorted, and each within one segment's bytes. For a local: `AUTO_VECTOR range_list gaps = …;` */
range_list gaps_find(const struct rows *rows);
/* NULL if the address is in none. */
const struct range *gaps_at(const range_list *gaps, uint64_t address);

/* Inspecting every function or gap reads the whole file. That is worth it only for a small file, or
 * one that may have the C library's own assembly. */
bool binary_may_hold_libc(const struct binary *binary);
