/* Lines and inlined calls from DWARF's compilation units. */
#pragma once

#include "indexer/locations.h"

/* Fill in the locations from a file that has DWARF, and append them as the answer. */
void compile_units_locate(const struct binary *dwarf_file, struct locations *locations,
                          struct buffer *output);
