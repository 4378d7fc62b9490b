/* Names and rows from the table that the Go runtime keeps of its functions (Go 1.18 and later),
 * which stripping leaves in place. */
#pragma once

#include "indexer/program/functions.h"

/* False if the binary has no such table. */
bool golang_read(struct rows *rows, struct functions *functions);
