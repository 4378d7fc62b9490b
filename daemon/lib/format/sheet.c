#include "format/sheet.h"

#define STRINGS_COLUMN 1
#define VARINT_MAX 10
/* More than any schema has. */
#define COLUMNS_MAX 64
/* Rows are decoded so many at a time, which stay in the cache from one column to the next. */
#define RUN_ROWS 256
#define CHUNK_BYTES 64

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

static void end_sheet(struct block_draft *draft, const struct schema *schema, const void *rows,
                      size_t count) {
    for (size_t i = 0; count && i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        for (unsigned element = 0; column->id && element < column->count; element++) {
            const uint8_t *field = (const uint8_t *)rows + column->offset;
            /* Column 1 is always there, so that a sheet's size bounds its rows. */
            if (encode_column(&draft->column, field + (size_t)element * column->size,
                              schema->row_size, count, column) ||
                column->id == 1)
                append_column(draft, column->id + element);
        }
    }
    buffer_uleb(&draft->bytes, 0);
}

void draft_add_sheet(struct block_draft *draft, const struct schema *schema, const void *rows,
                     size_t count) {
    begin_sheet(draft, schema, count);
    end_sheet(draft, schema, rows, count);
}

void draft_add_columns(struct block_draft *draft, const struct schema *schema, const void *rows,
                       size_t count) {
    draft->bytes.size--; /* the 0 that ended the sheet */
    end_sheet(draft, schema, rows, count);
}

void draft_add_strings(struct block_draft *draft, const struct schema *schema,
                       const char *const *strings, size_t count) {
    begin_sheet(draft, schema, count);
    draft->column.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append(&draft->column, strings[i] ?: "", strlen(strings[i] ?: "") + 1);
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

bool block_has_columns(const struct block *block, const struct schema *schema) {
    struct cursor columns = block->sheets[schema->id].columns, values;
    for (uint64_t id; (id = next_column(&columns, &values));)
        for (size_t i = 0; i < schema->column_count; i++)
            if (schema->columns[i].id == id)
                return true;
    return false;
}

struct column_reader {
    const struct column *column;
    struct cursor in;
    uint8_t *field; /* of row 0 */
    uint64_t value; /* of the last row read */
    bool narrow;    /* it has one byte for each row */
};

struct run {
    size_t first, end, stride;
};

SPECIALIZED uint64_t decode_value(uint64_t coded, uint64_t previous, size_t row,
                                  enum coding coding) {
    return coding == CODING_SIGNED  ? unzigzag(coded)
           : coding == CODING_DELTA ? previous + unzigzag(coded)
           : coding == CODING_BACK  ? row - coded
           : coding == CODING_FLAG  ? coded != 0
                                    : coded;
}

/* A bit for each of a chunk's bytes, which is set if a number ends there. */
static uint64_t varint_ends(const uint8_t *chunk) {
    uint64_t ends = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < CHUNK_BYTES; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, chunk + i, sizeof(word));
        /* The product gathers the top bit of each byte in its own top byte. */
        ends |= (word & UINT64_C(0x8080808080808080)) * UINT64_C(0x0002040810204081) >> 56 << i;
    }
    return ~ends;
}

/* Read numbers of up to four bytes without a branch on their lengths, which no processor predicts.
 * Returns false, and reads nothing, if one is longer or they are near the column's end. */
static bool read_short_varints(struct cursor *in, uint32_t values[RUN_ROWS], size_t count) {
    const uint8_t *at = in->at;
    for (size_t done = 0; done < count;) {
        const uint8_t *chunk = at;
        uint64_t ends = in->end - at >= CHUNK_BYTES + 3 ? varint_ends(chunk) : 0;
        if (!ends)
            return false;
        for (; ends && done < count; ends &= ends - 1) {
            memcpy(&values[done++], at, sizeof(*values));
            at = chunk + 1 + (unsigned)__builtin_ctzll(ends);
        }
    }
    /* With a fixed count, the compiler does several at a time. */
    memset(values + count, 0, (RUN_ROWS - count) * sizeof(*values));
    uint32_t too_long = 0;
    for (size_t i = 0; i < RUN_ROWS; i++) {
        uint32_t ends = ~values[i] & 0x80808080, word = values[i] & (ends ^ (ends - 1));
        too_long |= !ends;
        word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
        values[i] = (word & 0x3fff) | word >> 16 << 14;
    }
    in->at = too_long ? in->at : at;
    return !too_long;
}

SPECIALIZED void decode_values(struct column_reader *reader, struct run run, size_t size,
                               enum coding coding) {
    uint64_t value = reader->value;
    uint8_t *field = reader->field + run.first * run.stride;
    uint32_t coded[RUN_ROWS];
    if (reader->narrow) {
        const uint8_t *at = reader->in.at;
        uint8_t bits = 0;
        for (size_t row = run.first; row < run.end; row++, field += run.stride) {
            bits |= *at;
            value = decode_value(*at++, value, row, coding);
            memcpy(field, &value, size);
        }
        reader->in.at = at;
        reader->in.overrun |= bits >= 0x80;
    } else if (read_short_varints(&reader->in, coded, run.end - run.first)) {
        for (size_t row = run.first; row < run.end; row++, field += run.stride) {
            value = decode_value(coded[row - run.first], value, row, coding);
            memcpy(field, &value, size);
        }
    } else {
        for (size_t row = run.first; row < run.end; row++, field += run.stride) {
            value = decode_value(cursor_uleb(&reader->in), value, row, coding);
            memcpy(field, &value, size);
        }
    }
    reader->value = value;
}

SPECIALIZED void decode_sized(struct column_reader *reader, struct run run, size_t size) {
    enum coding coding = reader->column->coding;
    if (coding == CODING_PLAIN)
        decode_values(reader, run, size, CODING_PLAIN);
    else if (coding == CODING_DELTA)
        decode_values(reader, run, size, CODING_DELTA);
    else if (coding == CODING_BACK)
        decode_values(reader, run, size, CODING_BACK);
    else
        decode_values(reader, run, size, coding);
}

static void decode_column(struct column_reader *reader, struct run run) {
    if (reader->column->size == 1)
        decode_sized(reader, run, 1);
    else if (reader->column->size == 2)
        decode_sized(reader, run, 2);
    else if (reader->column->size == 4)
        decode_sized(reader, run, 4);
    else
        decode_sized(reader, run, 8);
}

static bool decode_sheet(struct sheet sheet, const struct schema *schema, uint8_t *rows,
                         bool clear) {
    if (sheet.rows > schema->rows_max)
        return false;
    struct column_reader readers[COLUMNS_MAX];
    size_t count = 0;
    struct cursor values;
    for (uint64_t id; sheet.rows && (id = next_column(&sheet.columns, &values));) {
        for (size_t i = 0; i < schema->column_count; i++) {
            const struct column *column = &schema->columns[i];
            uint64_t element = id - column->id;
            if (element >= column->count)
                continue;
            if (count == COLUMNS_MAX)
                return false;
            readers[count++] = (struct column_reader){
                column, values, rows + column->offset + element * column->size,
                .narrow = cursor_left(&values) == sheet.rows};
        }
    }
    for (struct run run = {.stride = schema->row_size}; run.end < sheet.rows; run.first = run.end) {
        run.end = MIN(sheet.rows, run.first + RUN_ROWS);
        if (clear)
            memset(rows + run.first * run.stride, 0, (run.end - run.first) * run.stride);
        for (size_t i = 0; i < count; i++)
            decode_column(&readers[i], run);
    }
    for (size_t i = 0; i < count; i++)
        if (readers[i].in.overrun || cursor_left(&readers[i].in))
            return false;
    return true;
}

bool block_decode(const struct block *block, const struct schema *schema, void *rows) {
    return decode_sheet(block->sheets[schema->id], schema, rows, true);
}

bool block_decode_over(const struct block *block, const struct schema *schema, void *rows) {
    return decode_sheet(block->sheets[schema->id], schema, rows, false);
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
