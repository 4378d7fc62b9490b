/* Finds the functions of an allocator in a file. */
#pragma once

#include "capture/probes.h"

/* Add them to a set that has the file's descriptor. It stays empty unless the file has malloc().
 * This waits for the indexer. */
void allocator_find(struct uprobe_set *set, const char *path);
