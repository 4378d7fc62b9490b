/* The names of a process's JIT code, as the indexer makes them from its /tmp/perf-PID.map: a
 * header, the entries, and the names, oldest first. It lives only as long as the daemon. */
#pragma once

#include "base/memory.h"
#include "index/guard.h"

#define PERF_MAP_ENTRIES_MAX (1U << 18)
#define PERF_MAP_NAMES_BYTES_MAX (16U << 20)
#define PERF_MAP_NAME_MAX 512
#define PERF_MAP_BYTES_MAX (32U << 20)

struct perf_map_header {
    uint64_t read_bytes;  /* how far the file has been read */
    uint64_t fingerprint; /* of that part, by which a file written anew is noticed */
    uint32_t entry_count, names_size;
};

/* Sorted, and without overlaps. */
struct perf_map_entry {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* an offset into the names */
};

/* All zeroes is an empty one. */
struct perf_map {
    const void *bytes;
    size_t size;
    struct perf_map_header header;
    const struct perf_map_entry *entries;
    const char *names;
    struct guard guard;
};

/* Both trust nothing: -EBADMSG if it is not sound. The first borrows the aligned bytes. */
int perf_map_parse(const void *bytes, size_t size, struct perf_map *ret);
int perf_map_map(int fd, struct perf_map *ret);
/* Give back the memory that look-ups have touched. */
void perf_map_trim(const struct perf_map *map);

/* NULL if no entry covers the address. Borrowed from the map. */
const char *perf_map_name_at(const struct perf_map *map, uint64_t address);
