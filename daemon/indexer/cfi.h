/* Rows from DWARF call frame information: a region for each frame description entry (FDE). */
#pragma once

#include "indexer/rows.h"

void cfi_read_eh_frame(struct rows *rows, const struct binary *binary);
/* `dwarf_file` is the binary or its debug file. */
void cfi_read_debug_frame(struct rows *rows, const struct binary *dwarf_file);
