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
    free(rows->pieces.items);
    free(rows->rows.items);
    free(rows->rules.items);
    table_clear(&rows->rule_numbers);
    free(rows->frame_pointers.ranges.items);
    free(rows->fiber_roots.ranges.items);
    free(rows);
}

void rows_begin(struct rows *rows, uint64_t start, uint64_t end) {
    rows->open = (struct piece){.start = start, .end = end, .first_row = rows->rows.count};
}

void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule) {
    if (address < rows->open.start || address >= rows->open.end)
        return;
    struct piece_row row = {address - rows->open.start, rule_number(rows, rule)};
    if (rows->rows.count > rows->open.first_row) {
        struct piece_row *last = &rows->rows.items[rows->rows.count - 1];
        if (last->offset == row.offset)
            last->rule = row.rule;
        if (last->rule == row.rule || last->offset > row.offset)
            return;
    }
    VECTOR_PUSH(&rows->rows, row);
}

void rows_end(struct rows *rows) {
    struct piece *piece = &rows->open;
    piece->row_count = rows->rows.count - piece->first_row;
    const GElf_Phdr *segment = binary_code_segment(rows->binary, piece->start);
    if (piece->row_count && segment && piece->end - segment->p_vaddr <= segment->p_filesz &&
        piece->end - segment->p_vaddr + segment->p_offset <= UINT32_MAX)
        VECTOR_PUSH(&rows->pieces, *piece);
    else
        rows->rows.count = piece->first_row;
}

void rows_add_piece(struct rows *rows, struct range range, const struct unwind_rule *rule) {
    rows_begin(rows, range.start, range.end);
    rows_add(rows, range.start, rule);
    rows_end(rows);
}

static int piece_compare(const void *left, const void *right) {
    const struct piece *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first_row, b->first_row);
}

void rows_settle(struct rows *rows) {
    size_t added_count = rows->pieces.count - rows->settled_count;
    if (!added_count)
        return;
    const struct piece *old = rows->pieces.items, *old_end = old + rows->settled_count;
    struct piece *added = rows->pieces.items + rows->settled_count;
    qsort(added, added_count, sizeof(*added), piece_compare);

    struct piece *merged = xcalloc(rows->pieces.count, sizeof(*merged));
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

    free(rows->pieces.items);
    rows->pieces.items = merged;
    rows->pieces.capacity = rows->pieces.count = rows->settled_count = count;
}

const struct piece *rows_piece_from(const struct rows *rows, uint64_t address) {
    size_t low = 0, high = rows->settled_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rows->pieces.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < rows->settled_count ? &rows->pieces.items[low] : NULL;
}

void rows_drop(struct rows *rows, bool (*is_false)(const struct rows *, const struct piece *)) {
    size_t kept = 0;
    VECTOR_FOREACH(piece, &rows->pieces)
        if (!is_false(rows, piece))
            rows->pieces.items[kept++] = *piece;
    rows->pieces.count = rows->settled_count = kept;
}

void rows_override(struct rows *rows, uint64_t start, const struct unwind_rule *rule) {
    const struct piece *piece = rows_piece_from(rows, start);
    for (uint32_t i = 0; piece && piece->start == start && i < piece->row_count; i++)
        rows->rows.items[piece->first_row + i].rule = rule_number(rows, rule);
}

static void offsets_add(struct offsets *offsets, const struct binary *binary, struct range code) {
    const GElf_Phdr *segment = binary_code_segment(binary, code.start);
    if (!segment)
        return;
    uint64_t start = code.start - segment->p_vaddr + segment->p_offset;
    VECTOR_PUSH(&offsets->ranges, (struct range){start, start + (code.end - code.start)});
}

void rows_note_frame_pointer(struct rows *rows, struct range code) {
    offsets_add(&rows->frame_pointers, rows->binary, code);
}

void rows_note_fiber_root(struct rows *rows, uint64_t address) {
    offsets_add(&rows->fiber_roots, rows->binary, (struct range){address - 1, address});
}

const struct unwind_rule *rows_rule_at(const struct rows *rows, uint64_t address) {
    const struct piece *piece = rows_piece_from(rows, address);
    if (!piece || address < piece->start)
        return NULL;
    const struct piece_row *row = &rows->rows.items[piece->first_row];
    size_t low = 0, high = piece->row_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (row[middle].offset <= address - piece->start)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &rows->rules.items[row[low - 1].rule] : NULL;
}

struct table_writer {
    VECTOR(uint32_t) page_rows;
    VECTOR(struct unwind_row) rows;
    uint32_t first_page;
    uint32_t rule; /* the last one written */
    const struct rows *source;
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
static bool offsets_hold(const struct offsets *offsets, size_t *next, uint64_t offset,
                         uint64_t *until) {
    while (*next < offsets->ranges.count && offsets->ranges.items[*next].end <= offset)
        ++*next;
    if (*next == offsets->ranges.count)
        return false;
    const struct range *range = &offsets->ranges.items[*next];
    *until = MIN(*until, offset < range->start ? range->start : range->end);
    return offset >= range->start;
}

static void writer_add_span(struct table_writer *writer, uint64_t start, uint64_t end,
                            uint32_t rule) {
    const struct rows *rows = writer->source;
    for (uint64_t until; start < end; start = until) {
        until = end;
        if (offsets_hold(&rows->fiber_roots, &writer->next_fiber_root, start, &until))
            writer_add(writer, start, RULE_FIBER_ROOT);
        else if (rule == RULE_NONE &&
                 offsets_hold(&rows->frame_pointers, &writer->next_frame_pointer, start, &until))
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
    VECTOR_SORT(&rows->frame_pointers.ranges, range_compare);
    VECTOR_SORT(&rows->fiber_roots.ranges, range_compare);
    struct table_writer writer = {.rule = RULE_NONE, .source = rows};
    uint64_t written_to = 0;
    VECTOR_FOREACH(piece, &rows->pieces) {
        const GElf_Phdr *segment = binary_code_segment(rows->binary, piece->start);
        uint64_t offset = piece->start - segment->p_vaddr + segment->p_offset;
        const struct piece_row *row = &rows->rows.items[piece->first_row];
        if (offset < written_to)
            continue;
        writer_add_span(&writer, written_to, offset + row->offset, RULE_NONE);
        written_to = offset + (piece->end - piece->start);
        for (uint32_t i = 0; i < piece->row_count; i++)
            writer_add_span(&writer, offset + row[i].offset,
                            i + 1 < piece->row_count ? offset + row[i + 1].offset : written_to,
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
