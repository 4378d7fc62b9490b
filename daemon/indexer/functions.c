#include "indexer/functions.h"

#include "index/demangle.h"

#define NESTING_MAX 8

/* Of aliases, people know "write" better than "__libc_write". */
static int alias_compare(const char *a, const char *b) {
    return COMPARE(strspn(a, "_"), strspn(b, "_"))
               ?: COMPARE(strcspn(a, "@"), strcspn(b, "@")) ?: strcmp(a, b);
}

static int function_compare(const void *left, const void *right) {
    const struct function *a = left, *b = right;
    return COMPARE(a->start, b->start)
               ?: COMPARE(a->origin, b->origin)
                      ?: COMPARE(b->end, a->end) ?: alias_compare(a->name, b->name);
}

/* By address, keeping the best for each. */
static void functions_sort(struct functions *functions) {
    VECTOR_SORT(&functions->all, function_compare);
    struct function *items = functions->all.items;
    size_t count = 0;
    for (size_t i = 0; i < functions->all.count; i++)
        if (count == 0 || items[count - 1].start != items[i].start)
            items[count++] = items[i];
    functions->all.count = count;
}

/* A label inside a function is no function. Any other label reaches to the next symbol, but not
 * past the region of rows that covers it, nor into the next region, which would be another
 * function. */
static void labels_bound(struct functions *functions, const struct rows *rows) {
    struct function *items = functions->all.items;
    uint64_t covered_to = 0;
    for (size_t i = 0; i < functions->all.count; i++) {
        struct function *function = &items[i];
        if (function->origin != ORIGIN_LABEL) {
            covered_to = MAX(covered_to, function->end);
            continue;
        }
        if (function->start < covered_to)
            function->end = function->start;
        if (i + 1 < functions->all.count)
            function->end = MIN(function->end, items[i + 1].start);
        const struct region *region = rows_region_from(rows, function->start);
        if (region)
            function->end =
                MIN(function->end, region->start <= function->start ? region->end : region->start);
    }
}

struct record_writer {
    const struct rows *rows;
    size_t next_region;
    struct buffer *records;
    uint64_t written_to;
};

static void record_write(struct record_writer *writer, uint64_t start, uint64_t end,
                         uint32_t name) {
    struct index_function record = {.start = MAX(start, writer->written_to), .name = name};
    if (record.start >= end)
        return;
    record.size = end - record.start;
    buffer_append(writer->records, &record, sizeof(record));
    writer->written_to = end;
}

static void nameless_write_until(struct record_writer *writer, uint64_t limit) {
    for (; writer->next_region < writer->rows->regions.count; writer->next_region++) {
        const struct region *region = &writer->rows->regions.items[writer->next_region];
        record_write(writer, region->start, MIN(region->end, limit), 0);
        if (region->end > limit)
            return;
    }
}

static uint32_t name_write(const struct function *function, struct buffer *names) {
    if (names->size > INDEX_BYTES_MAX / 2)
        return 0;
    uint32_t offset = names->size;
    demangle(function->name, function->origin == ORIGIN_STUB ? "@plt" : "", names);
    return offset;
}

uint32_t functions_write(struct functions *functions, const struct rows *rows,
                         struct buffer *records, struct buffer *names) {
    functions_sort(functions);
    labels_bound(functions, rows);
    buffer_uint(names, 0, 1);

    /* The functions that have begun and not ended. The innermost names the code. */
    struct {
        uint64_t start, end;
        uint32_t name;
    } open[NESTING_MAX];
    size_t depth = 0, size_before = records->size;
    struct record_writer writer = {.rows = rows, .records = records};

    for (size_t i = 0; i <= functions->all.count; i++) {
        const struct function *next = i < functions->all.count ? &functions->all.items[i] : NULL;
        uint64_t limit = next ? next->start : UINT64_MAX;
        if (next && next->start == next->end)
            continue;
        for (; depth > 0; depth--) {
            typeof(*open) *inner = &open[depth - 1];
            record_write(&writer, inner->start, MIN(inner->end, limit), inner->name);
            if (inner->end > limit)
                break;
        }
        nameless_write_until(&writer, limit);
        if (next && depth < NESTING_MAX)
            open[depth++] = (typeof(*open)){next->start, next->end, name_write(next, names)};
    }
    return (records->size - size_before) / sizeof(struct index_function);
}
