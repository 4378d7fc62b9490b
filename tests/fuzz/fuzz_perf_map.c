/* The input as a perf map, which must read the same in two steps as in one; and as the indexer's
 * answer. */
#include "fuzz.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "indexer/perf_map_reader.h"

static struct perf_map read_on(const struct perf_map *previous, int fd, struct buffer *storage) {
    struct perf_map map;
    if (perf_map_read(previous, fd, storage) || perf_map_parse(storage->bytes, storage->size, &map))
        abort();
    return map;
}

static void assert_covered_alike(const struct perf_map *map, const struct perf_map *other) {
    for (uint32_t i = 0; i < map->header.entry_count; i++) {
        const struct index_function *entry = &map->entries[i];
        assert(entry->size && (!i || entry[-1].start + entry[-1].size <= entry->start));
        const char *name = perf_map_name_at(other, entry->start + entry->size - 1);
        assert(name && !strcmp(name, map->names + entry->name));
    }
}

static void read_as_text(const uint8_t *bytes, size_t size) {
    AUTO_CLOSE int fd = memfd_create("map", 0);
    AUTO_BUFFER first = {0};
    AUTO_BUFFER second = {0};
    AUTO_BUFFER single = {0};
    io_write_all(fd, bytes, size / 2);
    struct perf_map none = {0}, half = read_on(&none, fd, &first);
    lseek(fd, 0, SEEK_END);
    io_write_all(fd, bytes + size / 2, size - size / 2);
    struct perf_map grown = read_on(&half, fd, &second), whole = read_on(&none, fd, &single);
    assert_covered_alike(&grown, &whole);
    assert_covered_alike(&whole, &grown);
}

static void read_as_answer(const uint8_t *bytes, size_t size) {
    struct perf_map map;
    if (perf_map_parse(bytes, size, &map))
        return;
    for (uint32_t i = 0; i < map.header.entry_count; i++)
        assert(strlen(perf_map_name_at(&map, map.entries[i].start) ?: "") <= PERF_MAP_NAME_MAX);
    AUTO_CLOSE int fd = memfd_create("map", 0);
    AUTO_BUFFER next = {0};
    io_write_all(fd, "10 10 a\n", 8);
    read_on(&map, fd, &next);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    read_as_text(bytes, size);
    read_as_answer(bytes, size);
    return 0;
}
