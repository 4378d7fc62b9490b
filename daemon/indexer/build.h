/* Everything that the indexer knows how to find in a file, gathered into an index. */
#pragma once

#include "indexer/binary.h"

/* `debug` is the binary's debug file, or NULL. `wanted` names symbols to look up, and ends with
 * NULL. The output must be empty. */
void index_build(const struct binary *binary, const struct binary *debug, const char *const *wanted,
                 struct buffer *output);
