#include "store/sheet.h"

#define STRINGS_COLUMN 1
#define VARINT_MAX 10

/* The loops over a column are compiled once for each size and coding. */
#define SPECIALIZED static inline __attribute__((always_inline))

static uint64_t zigzag(uint64_t value) {
    return value << 1 ^ -(value >> 63);
}

static uint64_t unzigzag(uint64_t value) {
    return value >> 1 ^ -(value & 1);
}

/* Returns whether any value was other than zero. */
SPECIALIZED bool encode_values(struct buffer *out, const uint8_t *field, size_t stride,
                               size_t count, size_t size, enum coding coding) {
    uint64_t previous = 0, any = 0, sign = UINT64_C(1) << (8 * size - 1);
    for (size_t row = 0; row < count;) {
        /* Room is made for a run of rows at a time, since most take a tenth of it. */
        size_t end = MIN(count, row + 1024);
        uint8_t *at = buffer_extend(out, (end - row) * VARINT_MAX);
        for (; row < end; row++) {
            uint64_t value = 0;
            memcpy(&value, field + row * stride, size);
            any |= value;
            uint64_t coded = coding == CODING_SIGNED  ? zigzag((value ^ sign) - sign)
                             : coding == CODING_DELTA ? zigzag(value - previous)
                             : coding == CODING_BACK  ? row - value
                                                      : value;
            previous = value;
            for (; coded >= 0x80; coded >>= 7)
                *at++ = coded | 0x80;
            *at++ = coded;
        }
        out->size = at - out->bytes;
    }
    return any;
}

static bool encode_column(struct buffer *out, const uint8_t *field, size_t stride, size_t count,
                          const struct column *column) {
    out->size = 0;
    switch (column->size) {
    case 1:
        return encode_values(out, field, stride, count, 1, column->coding);
    case 2:
        return encode_values(out, field, stride, count, 2, column->coding);
    case 4:
        return encode_values(out, field, stride, count, 4, column->coding);
    default:
        return encode_values(out, field, stride, count, 8, column->coding);
    }
}

static void begin_sheet(struct block_draft *draft, const struct schema *schema, size_t count) {
    draft->too_large |= count > schema->rows_max;
    buffer_uleb(&draft->bytes, schema->id);
    buffer_uleb(&draft->bytes, count);
}

static void append_column(struct block_draft *draft, unsigned id) {
    buffer_uleb(&draft->bytes, id);
    buffer_uleb(&draft->bytes, draft->column.size);
    buffer_append(&draft->bytes, draft->column.bytes, draft->column.size);
    VECTOR_PUSH(&draft->column_ends, draft->bytes.size);
}

void draft_add_sheet(struct block_draft *draft, const struct schema *schema, const void *rows,
                     size_t count) {
    begin_sheet(draft, schema, count);
    for (size_t i = 0; count && i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        for (unsigned element = 0; element < column->count; element++) {
            const uint8_t *field = (const uint8_t *)rows + column->offset;
            /* The first column is always there, so that a sheet's size bounds its rows. */
            if (encode_column(&draft->column, field + (size_t)element * column->size,
                              schema->row_size, count, column) ||
                i + element == 0)
                append_column(draft, column->id + element);
        }
    }
    buffer_uleb(&draft->bytes, 0);
}

void draft_add_strings(struct block_draft *draft, const struct schema *schema,
                       const char *const *strings, size_t count) {
    begin_sheet(draft, schema, count);
    draft->column.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append(&draft->column, strings[i], strlen(strings[i]) + 1);
    append_column(draft, STRINGS_COLUMN);
    buffer_uleb(&draft->bytes, 0);
}

void draft_clear(struct block_draft *draft) {
    buffer_clear(&draft->bytes);
    buffer_clear(&draft->column);
    VECTOR_FREE(&draft->column_ends);
}

/* The next column's id and bytes; 0 at the end of the sheet. */
static uint64_t next_column(struct cursor *columns, struct cursor *ret) {
    uint64_t id = cursor_uleb(columns);
    if (id)
        *ret = cursor_take(columns, cursor_uleb(columns));
    return columns->overrun ? 0 : id;
}

bool block_parse(struct block *block) {
    memset(block->sheets, 0, sizeof(block->sheets));
    struct cursor rest = cursor_over(block->bytes.bytes, block->bytes.size), column;
    while (cursor_left(&rest)) {
        uint64_t id = cursor_uleb(&rest), rows = cursor_uleb(&rest);
        struct cursor start = rest;
        while (next_column(&rest, &column))
            ;
        if (rows > cursor_left(&start) - cursor_left(&rest))
            return false;
        if (id < SHEET_ID_LIMIT)
            block->sheets[id] = (struct sheet){.rows = rows, .columns = start};
    }
    return !rest.overrun;
}

SPECIALIZED bool decode_values(struct cursor in, uint8_t *field, size_t stride, size_t count,
                               size_t size, enum coding coding) {
    uint64_t value = 0;
    for (size_t row = 0; row < count; row++) {
        uint64_t coded = in.at < in.end && *in.at < 0x80 ? *in.at++ : cursor_uleb(&in);
        value = coding == CODING_SIGNED  ? unzigzag(coded)
                : coding == CODING_DELTA ? value + unzigzag(coded)
                : coding == CODING_BACK  ? row - coded
                : coding == CODING_FLAG  ? coded != 0
                                         : coded;
        memcpy(field + row * stride, &value, size);
    }
    return !in.overrun && !cursor_left(&in);
}

static bool decode_column(struct cursor in, uint8_t *field, size_t stride, size_t count,
                          const struct column *column) {
    switch (column->size) {
    case 1:
        return decode_values(in, field, stride, count, 1, column->coding);
    case 2:
        return decode_values(in, field, stride, count, 2, column->coding);
    case 4:
        if (column->coding == CODING_DELTA)
            return decode_values(in, field, stride, count, 4, CODING_DELTA);
        if (column->coding == CODING_BACK)
            return decode_values(in, field, stride, count, 4, CODING_BACK);
        return decode_values(in, field, stride, count, 4, column->coding);
    default:
        return decode_values(in, field, stride, count, 8, column->coding);
    }
}

bool block_decode(const struct block *block, const struct schema *schema, void *rows) {
    if (block_rows(block, schema))
        memset(rows, 0, block_rows(block, schema) * schema->row_size);
    return block_decode_over(block, schema, rows);
}

bool block_decode_over(const struct block *block, const struct schema *schema, void *rows) {
    struct sheet sheet = block->sheets[schema->id];
    if (sheet.rows > schema->rows_max)
        return false;
    if (!sheet.rows)
        return true;
    struct cursor values;
    for (uint64_t id; (id = next_column(&sheet.columns, &values));) {
        for (size_t i = 0; i < schema->column_count; i++) {
            const struct column *column = &schema->columns[i];
            uint64_t element = id - column->id;
            if (element < column->count &&
                !decode_column(values, (uint8_t *)rows + column->offset + element * column->size,
                               schema->row_size, sheet.rows, column))
                return false;
        }
    }
    return true;
}

bool block_decode_strings(const struct block *block, const struct schema *schema,
                          const char **strings) {
    struct sheet sheet = block->sheets[schema->id];
    struct cursor text = {0}, values;
    for (uint64_t id; (id = next_column(&sheet.columns, &values));)
        if (id == STRINGS_COLUMN)
            text = values;
    if (sheet.rows > schema->rows_max)
        return false;
    for (size_t i = 0; i < sheet.rows; i++)
        strings[i] = cursor_string(&text);
    return !text.overrun;
}
