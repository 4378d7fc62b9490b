/* Names and rows from the table that the Go runtime keeps of its functions (Go 1.18 and later),
 * which stripping leaves in place. */
#pragma once

#include "indexer/functions.h"
#include "indexer/locations.h"

/* Both return false if the binary has no such table. */
bool golang_read(struct rows *rows, struct functions *functions);
/* Files and lines, without scopes. */
bool golang_locate(const struct binary *binary, struct locations *locations);
