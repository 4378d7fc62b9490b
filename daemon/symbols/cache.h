/* Indexes on disk, one file each, named by a number that changes with what was indexed. Any of
 * them may be missing or damaged at any time: that only costs indexing again. */
#pragma once

#include "indexer/index.h"

struct cache {
    char *directory;
    uint64_t bytes_max;
    uint64_t bytes;
};

/* Map the index with that name, and count it as just used. */
int cache_load(const struct cache *cache, uint64_t name, struct index *ret);
/* Copy an index in. This waits for the disk, so it is for a child; the parent then calls
 * cache_grew(). */
int cache_store(const struct cache *cache, uint64_t name, int index_fd);
void cache_grew(struct cache *cache, uint64_t bytes);
/* Measure the directory and, if it is too large, remove what was used longest ago. */
void cache_prune(struct cache *cache);
