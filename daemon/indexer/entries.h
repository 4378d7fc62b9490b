/* Lists the first instructions of a file's functions, at which uprobes can be put. */
#pragma once

#include "indexer/binary.h"

/* Append a record, as index/job.h describes it, for each name of each function; or, if `wanted` has
 * any before its NULL, only for those symbols. `debug` may be NULL. */
void entries_write(const struct binary *binary, const struct binary *debug,
                   const char *const *wanted, struct buffer *output);
