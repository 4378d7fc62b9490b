#include "indexer/rows.h"

#include <xxhash.h>

#define PAGE_MASK ((1U << UNWIND_PAGE_SHIFT) - 1)

/* Every table starts with these rules. */
enum {
    RULE_NONE,
    RULE_UNSUPPORTED,
    RULE_FRAME_POINTER,
    RULE_FIBER_ROOT,
};

static uint32_t rule_number(struct rows *rows, const struct unwind_rule *rule) {
    uint64_t hash = XXH3_64bits(rule, sizeof(*rule));
    uint64_t known = table_number(&rows->rule_numbers, hash);
    if (known)
        return known - 1;
    if (rows->rules.count > UINT16_MAX)
        return RULE_UNSUPPORTED;
    VECTOR_PUSH(&rows->rules, *rule);
    table_insert(&rows->rule_numbers, hash)->number = rows->rules.count;
    return rows->rules.count - 1;
}

struct rows *rows_new(const struct binary *binary) {
    struct rows *rows = NEW(struct rows);
    rows->binary = binary;
    const struct unwind_rule first[] = {
        [RULE_NONE] = rule_of_type(UNWIND_NONE),
        [RULE_UNSUPPORTED] = rule_of_type(UNWIND_UNSUPPORTED),
        [RULE_FRAME_POINTER] = rule_of_type(UNWIND_FRAME_POINTER),
        [RULE_FIBER_ROOT] = rule_of_type(UNWIND_FIBER_ROOT),
    };
    for (size_t i = 0; i < LENGTH(first); i++)
        rule_number(rows, &first[i]);
    return rows;
}

void rows_free(struct rows *rows) {
    if (!rows)
        return;
    free(rows->regions.items);
    free(rows->rows.items);
    free(rows->rules.items);
    table_clear(&rows->rule_numbers);
    free(rows->frame_pointers.items);
    free(rows->fiber_roots.items);
    free(rows);
}

void rows_begin(struct rows *rows, uint64_t start, uint64_t end) {
    rows->open = (struct region){.start = start, .end = end, .first_row = rows->rows.count};
}

void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule) {
    if (address < rows->open.start || address >= rows->open.end)
        return;
    struct region_row row = {address - rows->open.start, rule_number(rows, rule)};
    if (rows->rows.count > rows->open.first_row) {
        struct region_row *last = &rows->rows.items[rows->rows.count - 1];
        if (last->offset == row.offset)
            last->rule = row.rule;
        if (last->rule == row.rule || last->offset > row.offset)
            return;
    }
    VECTOR_PUSH(&rows->rows, row);
}

void rows_end(struct rows *rows) {
    struct region *region = &rows->open;
    region->row_count = rows->rows.count - region->first_row;
    const GElf_Phdr *segment = binary_code_segment(rows->binary, region->start);
    if (region->row_count && segment && region->end - segment->p_vaddr <= segment->p_filesz &&
        region->end - segment->p_vaddr + segment->p_offset <= UINT32_MAX)
        VECTOR_PUSH(&rows->regions, *region);
    else
        rows->rows.count = region->first_row;
}

static int region_compare(const void *left, const void *right) {
    const struct region *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first_row, b->first_row);
}

void rows_commit(struct rows *rows) {
    size_t added_count = rows->regions.count - rows->committed_count;
    if (!added_count)
        return;
    const struct region *old = rows->regions.items, *old_end = old + rows->committed_count;
    struct region *added = rows->regions.items + rows->committed_count;
    qsort(added, added_count, sizeof(*added), region_compare);

    struct region *merged = xcalloc(rows->regions.count, sizeof(*merged));
    size_t count = 0;
    for (size_t i = 0; i < added_count; i++) {
        while (old < old_end && old->end <= added[i].start)
            merged[count++] = *old++;
        if ((old == old_end || added[i].end <= old->start) &&
            (count == 0 || merged[count - 1].end <= added[i].start))
            merged[count++] = added[i];
    }
    while (old < old_end)
        merged[count++] = *old++;

    free(rows->regions.items);
    rows->regions.items = merged;
    rows->regions.capacity = rows->regions.count = rows->committed_count = count;
}

const struct region *rows_region_from(const struct rows *rows, uint64_t address) {
    size_t first = FIRST_WHERE(i, rows->committed_count, rows->regions.items[i].end > address);
    return first < rows->committed_count ? &rows->regions.items[first] : NULL;
}

void rows_drop(struct rows *rows, bool (*is_wrong)(const struct rows *, const struct region *)) {
    VECTOR_RETAIN(region, &rows->regions, !is_wrong(rows, region));
    rows->committed_count = rows->regions.count;
}

void rows_override(struct rows *rows, uint64_t start, const struct unwind_rule *rule) {
    const struct region *region = rows_region_from(rows, start);
    for (uint32_t i = 0; region && region->start == start && i < region->row_count; i++)
        rows->rows.items[region->first_row + i].rule = rule_number(rows, rule);
}

static void offsets_add(range_list *offsets, const struct binary *binary, struct range code) {
    const GElf_Phdr *segment = binary_code_segment(binary, code.start);
    if (!segment)
        return;
    uint64_t start = code.start - segment->p_vaddr + segment->p_offset;
    VECTOR_PUSH(offsets, (struct range){start, start + (code.end - code.start)});
}

void rows_note_frame_pointer(struct rows *rows, struct range code) {
    offsets_add(&rows->frame_pointers, rows->binary, code);
}

void rows_note_fiber_root(struct rows *rows, uint64_t address) {
    offsets_add(&rows->fiber_roots, rows->binary, (struct range){address - 1, address});
}

struct table_writer {
    VECTOR(uint32_t) page_rows;
    VECTOR(struct unwind_row) rows;
    uint32_t first_page;
    uint32_t rule; /* the last one written */
    const struct rows *input;
    size_t next_frame_pointer, next_fiber_root;
};

static void writer_add(struct table_writer *writer, uint64_t offset, uint32_t rule) {
    if (rule == writer->rule)
        return;
    uint32_t page = offset >> UNWIND_PAGE_SHIFT;
    if (!writer->rows.count)
        writer->first_page = page;
    while (writer->first_page + writer->page_rows.count <= page)
        VECTOR_PUSH(&writer->page_rows, writer->rows.count);
    VECTOR_PUSH(&writer->rows, (struct unwind_row){offset & PAGE_MASK, rule});
    writer->rule = rule;
}

/* Whether the offset is in one of the sorted ranges, from `*next` on. `*until` is lowered to where
 * the answer changes. */
static bool offsets_contain(const range_list *offsets, size_t *next, uint64_t offset,
                            uint64_t *until) {
    while (*next < offsets->count && offsets->items[*next].end <= offset)
        ++*next;
    if (*next == offsets->count)
        return false;
    const struct range *range = &offsets->items[*next];
    *until = MIN(*until, offset < range->start ? range->start : range->end);
    return offset >= range->start;
}

static void writer_add_span(struct table_writer *writer, uint64_t start, uint64_t end,
                            uint32_t rule) {
    const struct rows *rows = writer->input;
    for (uint64_t until; start < end; start = until) {
        until = end;
        if (offsets_contain(&rows->fiber_roots, &writer->next_fiber_root, start, &until))
            writer_add(writer, start, RULE_FIBER_ROOT);
        else if (rule == RULE_NONE &&
                 offsets_contain(&rows->frame_pointers, &writer->next_frame_pointer, start, &until))
            writer_add(writer, start, RULE_FRAME_POINTER);
        else
            writer_add(writer, start, rule);
    }
}

static uint64_t text_offset(const struct binary *binary) {
    const GElf_Phdr *first = NULL;
    VECTOR_FOREACH(segment, &binary->segments) {
        if (!(segment->p_flags & PF_X))
            continue;
        if (first && segment->p_vaddr - first->p_vaddr != segment->p_offset - first->p_offset)
            return TEXT_OFFSET_NONE;
        if (!first || segment->p_vaddr < first->p_vaddr)
            first = segment;
    }
    return first ? first->p_offset : TEXT_OFFSET_NONE;
}

struct unwind_layout rows_write(struct rows *rows, struct buffer *output) {
    VECTOR_SORT(&rows->frame_pointers, range_compare);
    VECTOR_SORT(&rows->fiber_roots, range_compare);
    struct table_writer writer = {.rule = RULE_NONE, .input = rows};
    uint64_t written_to = 0;
    VECTOR_FOREACH(region, &rows->regions) {
        const GElf_Phdr *segment = binary_code_segment(rows->binary, region->start);
        uint64_t offset = region->start - segment->p_vaddr + segment->p_offset;
        const struct region_row *row = &rows->rows.items[region->first_row];
        if (offset < written_to)
            continue;
        writer_add_span(&writer, written_to, offset + row->offset, RULE_NONE);
        written_to = offset + (region->end - region->start);
        for (uint32_t i = 0; i < region->row_count; i++)
            writer_add_span(&writer, offset + row[i].offset,
                            i + 1 < region->row_count ? offset + row[i + 1].offset : written_to,
                            row[i].rule);
    }
    writer_add_span(&writer, written_to, UINT32_MAX + 1ULL, RULE_NONE);

    struct unwind_layout layout = {
        .text_offset = text_offset(rows->binary),
        .first_page = writer.first_page,
        .page_count = writer.page_rows.count,
        .row_count = writer.rows.count,
        .rule_count = rows->rules.count,
    };
    buffer_append(output, writer.page_rows.items, layout.page_count * sizeof(uint32_t));
    buffer_uint(output, layout.row_count, sizeof(uint32_t));
    buffer_append(output, writer.rows.items, layout.row_count * sizeof(struct unwind_row));
    for (uint64_t word = unwind_rows_word(&layout) + layout.row_count;
         word < unwind_rules_word(&layout); word++)
        buffer_uint(output, 0, sizeof(uint32_t));
    buffer_append(output, rows->rules.items, layout.rule_count * sizeof(struct unwind_rule));
    free(writer.page_rows.items);
    free(writer.rows.items);
    return layout;
}
