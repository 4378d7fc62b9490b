#include "index/perf_map.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/cursor.h"

int perf_map_parse(const void *bytes, size_t size, struct perf_map *ret) {
    struct cursor cursor = cursor_over(bytes, size);
    const struct perf_map_header *header = cursor_bytes(&cursor, sizeof(*header));
    if (!header)
        return -EBADMSG;
    struct perf_map map = {.bytes = bytes, .size = size, .header = *header};
    map.entries = cursor_bytes(&cursor, map.header.entry_count * sizeof(*map.entries));
    map.names = cursor_bytes(&cursor, map.header.names_size);
    if (cursor.overrun || (map.header.names_size && map.names[map.header.names_size - 1]))
        return -EBADMSG;
    *ret = map;
    return 0;
}

int perf_map_map(int fd, struct perf_map *ret) {
    off_t size = lseek(fd, 0, SEEK_END);
    if (size <= 0 || size > PERF_MAP_BYTES_MAX)
        return -EBADMSG;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return -errno;
    int error = perf_map_parse(bytes, size, ret);
    if (error)
        munmap(bytes, size);
    return error;
}

void perf_map_trim(const struct perf_map *map) {
    if (map->bytes)
        madvise((void *)map->bytes, map->size, MADV_DONTNEED);
}

const char *perf_map_name_at(const struct perf_map *map, uint64_t address) {
    const struct index_function *entry =
        functions_search(&map->residency, map->entries, map->header.entry_count, address);
    if (!entry || entry->name >= map->header.names_size)
        return NULL;
    const char *name = map->names + entry->name;
    if (!residency_check(&map->residency, name, PERF_MAP_NAME_MAX + 1))
        return NULL;
    return strnlen(name, PERF_MAP_NAME_MAX + 1) <= PERF_MAP_NAME_MAX ? name : NULL;
}
