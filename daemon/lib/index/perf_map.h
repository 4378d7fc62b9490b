/* The names of a process's JIT code, as the indexer makes them from its /tmp/perf-PID.map: a
 * header, the entries, and the names, oldest first. It lives only as long as the daemon. */
#pragma once

#include "index/index.h"

#define PERF_MAP_ENTRIES_MAX (1U << 18)
#define PERF_MAP_NAMES_BYTES_MAX (16U << 20)
#define PERF_MAP_NAME_MAX 512
#define PERF_MAP_BYTES_MAX (32U << 20)

struct perf_map_header {
    uint64_t read_bytes;  /* how far the file has been read */
    uint64_t fingerprint; /* of that part, by which a file written anew is noticed */
    uint32_t entry_count, names_size;
};

/* All zeroes is an empty one. */
struct perf_map {
    const void *bytes;
    size_t size;
    struct perf_map_header header;
    const struct index_function *entries;
    const char *names;
    struct residency residency;
};

/* Both check their input, and return -EBADMSG if it is not valid. The first borrows the bytes,
 * which must be aligned. */
int perf_map_parse(const void *bytes, size_t size, struct perf_map *ret);
int perf_map_map(int fd, struct perf_map *ret);
/* Release the pages that look-ups have made resident. */
void perf_map_trim(const struct perf_map *map);

/* NULL if no entry covers the address. Borrowed from the map. */
const char *perf_map_name_at(const struct perf_map *map, uint64_t address);
