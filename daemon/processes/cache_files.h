/* The cache's directory: indexes, one file each, named by a number that changes with what was
 * indexed; and the secret that those numbers depend on. Any of it may be missing or damaged at any
 * time, which only costs indexing again. All of these wait for the disk. */
#pragma once

#include <stdatomic.h>

#include "bpf/abi/siphash.h"
#include "index/index.h"

/* For a copy that has no name on the disk, and lasts as long as it is mapped. */
#define CACHE_NAMELESS 0

struct cache_files {
    char *directory;
    struct siphash_key secret;
    uint64_t bytes_max;
    _Atomic uint64_t bytes; /* of the indexes */
};

/* The secret in a cache's directory, or else a new one. */
int cache_files_read_secret(const char *directory, struct siphash_key *ret);

/* Any thread may call this, and one thread the rest. */
int cache_files_load(const struct cache_files *files, uint64_t name, struct index *ret);

/* Make the directory and its secret if they are missing, and keep it within its size. */
void cache_files_prepare(struct cache_files *files);
/* Write a copy of the bytes, and return a read-only mapping of it; or NULL. */
void *cache_files_store(struct cache_files *files, uint64_t name, const void *bytes, size_t size);
/* Count an index as just used. */
void cache_files_touch(const struct cache_files *files, uint64_t name);
