#include "indexer/perf_map_reader.h"

#include <ctype.h>
#include <errno.h>
#include <xxhash.h>

#include "base/cursor.h"
#include "base/units.h"
#include "base/vector.h"

/* Entries are pruned after each chunk, which bounds memory. Of a file that has gained more than
 * UNREAD_BYTES_MAX only that much is read, from its end, which bounds time. */
#define CHUNK_BYTES (16 * MIB)
#define UNREAD_BYTES_MAX (128 * MIB)
#define FINGERPRINT_BYTES 4096

static const char byte_order_mark[] = "\xef\xbb\xbf";

/* Names are appended as they come, so the greater `name` is the newer entry. */
struct entries {
    VECTOR(struct index_function) all;
    struct buffer names;
};

static void entries_clear(struct entries *entries) {
    VECTOR_FREE(&entries->all);
    buffer_clear(&entries->names);
}

/* Lines */

static void skip_blanks(struct cursor *line) {
    while (cursor_left(line) && isblank(*line->at))
        line->at++;
}

/* A number, and the blanks that must follow it. */
static uint64_t read_number(struct cursor *line) {
    if (cursor_left(line) > 2 && line->at[0] == '0' && tolower(line->at[1]) == 'x')
        line->at += 2;
    uint64_t number = 0;
    const uint8_t *first = line->at;
    for (; cursor_left(line) && isxdigit(*line->at) && !(number >> 60); line->at++)
        number = number << 4 | (isdigit(*line->at) ? *line->at - '0' : tolower(*line->at) - 'W');
    if (line->at == first || !isblank(cursor_u8(line)))
        cursor_fail(line);
    skip_blanks(line);
    return number;
}

static void entries_add_line(struct entries *entries, struct cursor line) {
    cursor_accept(&line, byte_order_mark, strlen(byte_order_mark));
    skip_blanks(&line);
    uint64_t start = read_number(&line), size = read_number(&line);
    while (cursor_left(&line) && isspace(line.end[-1]))
        line.end--;
    size_t length = strnlen((const char *)line.at, MIN(cursor_left(&line), PERF_MAP_NAME_MAX));
    if (!length || !size || size > UINT32_MAX || start + size < start)
        return;
    VECTOR_PUSH(&entries->all, (struct index_function){start, size, entries->names.size});
    buffer_append(&entries->names, line.at, length);
    buffer_uint(&entries->names, 0, 1);
}

/* Returns the bytes that whole lines take. */
static size_t entries_add_lines(struct entries *entries, const char *text, size_t size) {
    const char *at = text;
    for (const char *end; (end = memchr(at, '\n', text + size - at)); at = end + 1)
        entries_add_line(entries, cursor_over(at, end - at));
    return at - text;
}

/* Pruning */

static int compare_starts(const void *left, const void *right) {
    const struct index_function *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

static int compare_ages(const void *left, const void *right) {
    const struct index_function *a = left, *b = right;
    return COMPARE(a->name, b->name);
}

static uint64_t entry_end(const struct index_function *entry) {
    return entry->start + entry->size;
}

/* A binary heap with the newest entry on top. */
struct heap {
    struct index_function *items;
    size_t count;
};

static void heap_push(struct heap *heap, struct index_function entry) {
    size_t at = heap->count++;
    for (; at && heap->items[(at - 1) / 2].name < entry.name; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

static void heap_pop(struct heap *heap) {
    struct index_function last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && heap->items[child + 1].name > heap->items[child].name;
        if (heap->items[child].name <= last.name)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
}

/* A sweep line over the addresses, with a heap of the entries that have begun. For each span it
 * keeps the newest that covers it. */
static void entries_cut_overlaps(struct entries *entries) {
    VECTOR_SORT(&entries->all, compare_starts);
    size_t count = entries->all.count;
    AUTO_FREE struct index_function *sorted = MOVE(entries->all.items);
    VECTOR_FREE(&entries->all);
    struct heap begun = {sorted, 0}; /* it never outgrows the part that has been passed */
    uint64_t address = 0;
    for (size_t next = 0; next < count || begun.count;) {
        if (!begun.count)
            address = sorted[next].start;
        while (next < count && sorted[next].start <= address)
            heap_push(&begun, sorted[next++]);
        struct index_function newest = begun.items[0];
        uint64_t end = MIN(entry_end(&newest), next < count ? sorted[next].start : UINT64_MAX);
        struct index_function *last =
            entries->all.count ? &entries->all.items[entries->all.count - 1] : NULL;
        if (last && last->name == newest.name && entry_end(last) == address)
            last->size += end - address;
        else
            VECTOR_PUSH(&entries->all,
                        (struct index_function){address, end - address, newest.name});
        address = end;
        while (begun.count && entry_end(&begun.items[0]) <= address)
            heap_pop(&begun);
    }
}

/* Keep the newest entries that fit the limits, and only their names. */
static void entries_drop_oldest(struct entries *entries) {
    VECTOR_SORT(&entries->all, compare_ages);
    struct index_function *all = entries->all.items;
    AUTO_BUFFER old = entries->names;
    entries->names = (struct buffer){0};
    size_t count = entries->all.count, first = count;
    for (size_t bytes = 0; first > 0 && count - first < PERF_MAP_ENTRIES_MAX; first--) {
        bytes += strlen((const char *)old.bytes + all[first - 1].name) + 1;
        if (bytes > PERF_MAP_NAMES_BYTES_MAX)
            break;
    }
    for (size_t i = first; i < count; i++) {
        const char *name = (const char *)old.bytes + all[i].name;
        all[i - first] = (struct index_function){all[i].start, all[i].size, entries->names.size};
        buffer_append(&entries->names, name, strlen(name) + 1);
    }
    entries->all.count -= first;
}

/* The file */

/* Of the first and the last bytes before `end`. */
static uint64_t file_fingerprint(int fd, uint64_t end) {
    char bytes[2][FINGERPRINT_BYTES] = {0};
    size_t size = MIN(end, FINGERPRINT_BYTES);
    if (pread(fd, bytes[0], size, 0) < 0 || pread(fd, bytes[1], size, (off_t)(end - size)) < 0)
        return 0;
    return XXH3_64bits(bytes, sizeof(bytes));
}

static void entries_add_previous(struct entries *entries, const struct perf_map *previous) {
    buffer_append(&entries->names, previous->names, previous->header.names_size);
    for (uint32_t i = 0; i < previous->header.entry_count; i++) {
        const struct index_function *entry = &previous->entries[i];
        if (entry->name < previous->header.names_size && entry_end(entry) > entry->start)
            VECTOR_PUSH(&entries->all, *entry);
    }
}

int perf_map_read(const struct perf_map *previous, int fd, struct buffer *output) {
    off_t file_size = lseek(fd, 0, SEEK_END);
    if (file_size < 0)
        return -errno;
    uint64_t size = file_size, offset = previous->header.read_bytes;
    if (offset > size || file_fingerprint(fd, offset) != previous->header.fingerprint)
        offset = 0;
    bool inside_line = size - offset > UNREAD_BYTES_MAX;
    if (inside_line)
        offset = size - UNREAD_BYTES_MAX;

    CLEANUP(entries_clear) struct entries entries = {0};
    entries_add_previous(&entries, previous);
    size_t chunk_size = MIN(size - offset, CHUNK_BYTES);
    AUTO_FREE char *chunk = xreallocarray(NULL, chunk_size + 1, 1);
    for (bool more = offset < size; more;) {
        ssize_t got = pread(fd, chunk, chunk_size, (off_t)offset);
        if (got < 0)
            return -errno;
        more = got == (ssize_t)CHUNK_BYTES && offset + got < size;
        const char *newline = memchr(chunk, '\n', got);
        size_t skipped = inside_line && newline ? newline - chunk : 0;
        size_t used = skipped + entries_add_lines(&entries, chunk + skipped, got - skipped);
        inside_line = !newline;
        offset += newline || !more ? used : (size_t)got;
        entries_cut_overlaps(&entries);
        entries_drop_oldest(&entries);
    }
    VECTOR_SORT(&entries.all, compare_starts);

    struct perf_map_header header = {offset, file_fingerprint(fd, offset), entries.all.count,
                                     entries.names.size};
    buffer_append(output, &header, sizeof(header));
    buffer_append(output, entries.all.items, entries.all.count * sizeof(*entries.all.items));
    buffer_append(output, entries.names.bytes, entries.names.size);
    return 0;
}
