/* The layouts are those of pcHeader and moduledata in Go's runtime/symtab.go, and of _func in
 * runtime/runtime2.go. */
#include "indexer/golang.h"

#include "indexer/arch/arch.h"

#define HEADER_TEXT_OFFSET 24
#define MODULE_TEXT_OFFSET 176
#define FUNCTION_NAME_OFFSET 4
#define FUNCTION_PCSP_OFFSET 16
#define FUNCTION_PCFILE_OFFSET 20
#define FUNCTION_PCLN_OFFSET 24
#define FUNCTION_UNIT_OFFSET 32
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

static const struct version {
    uint8_t header[8]; /* the magic number, and the sizes of an instruction and a pointer */
    unsigned flag_offset;
} versions[] = {
    {{0xf0, 0xff, 0xff, 0xff, 0, 0, 1, 8}, 37}, /* 1.18 */
    {{0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8}, 41}, /* 1.20 */
};

enum role {
    ROLE_ORDINARY,
    ROLE_ROOT,
    ROLE_SWITCHES, /* moves to another stack and comes back, keeping rbp */
    ROLE_ABANDONS, /* moves to another stack for good */
    ROLE_SIGRETURN,
};

/* For functions whose flags do not give their role. */
static const struct {
    const char *name;
    enum role role;
} known_roles[] = {
    {"_rt0_amd64", ROLE_ROOT},
    {"_rt0_amd64_linux", ROLE_ROOT},
    {"gogo", ROLE_ABANDONS},
    {"runtime.clone", ROLE_ABANDONS},
    {"runtime.mcall", ROLE_ABANDONS},
    {"runtime.morestack", ROLE_ABANDONS},
    {"runtime.sigreturn", ROLE_SIGRETURN},
    {"runtime.sigreturn__sigaction", ROLE_SIGRETURN},
    {"runtime.sigtramp", ROLE_ORDINARY},
};

struct go_table {
    const struct binary *binary;
    const struct version *version;
    uint64_t function_count;
    uint64_t text;
    struct cursor names, units, files, values, functions;
};

struct go_function {
    struct range code;
    enum role role;
    struct cursor depths; /* the encoded table from address to how far rsp has moved */
};

/* One entry of a pc-value table: a span of code, and its stack depth, line or file. */
struct pc_value {
    struct range code;
    int32_t value;
};

static struct cursor cursor_from(struct cursor cursor, uint64_t offset) {
    cursor_bytes(&cursor, offset);
    return cursor;
}

static uint32_t word_at(struct cursor cursor, uint64_t offset) {
    cursor_bytes(&cursor, offset);
    return cursor_u32(&cursor);
}

static const char *string_at(struct cursor cursor, uint64_t offset) {
    cursor_bytes(&cursor, offset);
    return cursor_string(&cursor);
}

static bool table_read(struct go_table *table, uint64_t address) {
    struct cursor all = binary_bytes_at(table->binary, address), header = all;
    cursor_bytes(&header, sizeof(table->version->header));
    table->function_count = cursor_u64(&header);
    cursor_bytes(&header, 16); /* the count of files, and the text's address */
    table->names = cursor_from(all, cursor_u64(&header));
    table->units = cursor_from(all, cursor_u64(&header));
    table->files = cursor_from(all, cursor_u64(&header));
    table->values = cursor_from(all, cursor_u64(&header));
    table->functions = cursor_from(all, cursor_u64(&header));
    if (header.overrun || table->names.overrun || table->values.overrun ||
        table->function_count == 0 || table->function_count > cursor_left(&table->functions) / 8)
        return false;

    /* From Go 1.26 on, only moduledata has the text's address. */
    struct section module = binary_section(table->binary, ".go.module");
    table->text =
        binary_pointer_at(table->binary, module.handle ? module.address + MODULE_TEXT_OFFSET
                                                       : address + HEADER_TEXT_OFFSET);
    return binary_code_segment(table->binary, table->text);
}

static bool table_find_in(struct go_table *table, struct section section) {
    for (struct cursor cursor = section.bytes; cursor_left(&cursor) >= 8; cursor.at += 8)
        for (table->version = versions; table->version < versions + LENGTH(versions);
             table->version++)
            if (memcmp(cursor.at, table->version->header, 8) == 0 &&
                table_read(table, section.address + (cursor.at - section.bytes.at)))
                return true;
    return false;
}

static bool go_table_find(struct go_table *table) {
    const struct binary *binary = table->binary;
    if (table_find_in(table, binary_section(binary, ".gopclntab")) ||
        table_find_in(table, binary_section(binary, ".data.rel.ro.gopclntab")))
        return true;
    /* A C linker merges the latter into .data.rel.ro. */
    return binary_section(binary, ".go.buildinfo").handle &&
           table_find_in(table, binary_section(binary, ".data.rel.ro"));
}

static struct pc_value pc_value_before(uint64_t start) {
    return (struct pc_value){{start, start}, -1};
}

static bool pc_value_next(struct cursor *table, struct pc_value *span) {
    uint64_t zigzag = cursor_uleb(table), length = cursor_uleb(table);
    if (zigzag == 0 || zigzag > UINT32_MAX || length > UINT32_MAX || table->overrun)
        return false;
    span->value = (int32_t)((uint32_t)span->value + ((zigzag >> 1) ^ -(zigzag & 1)));
    span->code = (struct range){span->code.end, span->code.end + length};
    return span->value >= 0 && span->value < INT32_MAX - 8;
}

static struct unwind_rule go_rule(uint8_t cfa_register, int32_t cfa_offset, bool bp_saved) {
    struct unwind_rule rule = rule_from_register(cfa_register, cfa_offset);
    rule.saved_places = rule_places(bp_saved ? PLACE_CFA : PLACE_SAME, PLACE_LOST);
    rule.bp_offset = bp_saved ? -16 : 0;
    return rule;
}

static void pc_value_add(struct rows *rows, const struct pc_value *span, uint64_t saved_from,
                         uint64_t switched_from, const struct unwind_rule *switched) {
    const uint64_t changes[] = {span->code.start, MIN(saved_from, switched_from),
                                MAX(saved_from, switched_from)};
    for (size_t i = 0; i < LENGTH(changes); i++) {
        uint64_t address = changes[i];
        if (address < span->code.start || address >= span->code.end)
            continue;
        bool has_frame = saved_from && address >= saved_from && span->value > 0;
        struct unwind_rule rule = go_rule(REGISTER_SP, span->value + 8, has_frame);
        /* Once the frame is taken down again, the table is right, and rbp is the caller's. */
        bool is_back = saved_from && span->value == 0 && switched->type != UNWIND_ROOT;
        rows_add(rows, address, address >= switched_from && !is_back ? switched : &rule);
    }
}

static void function_add_rows(struct rows *rows, const struct go_function *function) {
    struct unwind_rule switched = function->role == ROLE_SWITCHES ? go_rule(REGISTER_BP, 16, true)
                                                                  : rule_of_type(UNWIND_ROOT);
    uint64_t switched_from = function->role == ROLE_ROOT ? function->code.start
                             : function->role == ROLE_ORDINARY
                                 ? function->code.end
                                 : arch_go_stack_switched(rows->binary, function->code);
    uint64_t saved_from = 0;
    bool seen_frame = false;
    rows_begin(rows, function->code.start, function->code.end);
    struct cursor depths = function->depths;
    for (struct pc_value span = pc_value_before(function->code.start);
         span.code.end < function->code.end && pc_value_next(&depths, &span);) {
        if (span.value > 0 && !seen_frame)
            saved_from = arch_go_frame_pointer_saved(rows->binary, span.code.start, span.value);
        seen_frame |= span.value > 0;
        pc_value_add(rows, &span, saved_from, switched_from, &switched);
    }
    rows_end(rows);
}

static enum role role_of(const char *name, uint8_t flags) {
    for (size_t i = 0; i < LENGTH(known_roles); i++)
        if (strcmp(name, known_roles[i].name) == 0)
            return known_roles[i].role;
    if (flags & FLAG_TOP_FRAME)
        return ROLE_ROOT;
    return flags & FLAG_WRITES_SP ? ROLE_SWITCHES : ROLE_ORDINARY;
}

/* A function in the table. `extent` reaches to the next one. */
struct go_entry {
    struct range extent;
    struct cursor record;
};

static struct go_entry entry_at(const struct go_table *table, uint64_t number) {
    struct cursor pair = cursor_from(table->functions, 8 * number);
    uint64_t start = table->text + cursor_u32(&pair);
    struct cursor record = cursor_from(table->functions, cursor_u32(&pair));
    return (struct go_entry){{start, table->text + cursor_u32(&pair)}, record};
}

static void function_read(const struct go_table *table, const struct go_entry *entry,
                          struct rows *rows, struct functions *functions) {
    struct range extent = entry->extent;
    const char *name = string_at(table->names, word_at(entry->record, FUNCTION_NAME_OFFSET));
    uint32_t depths_offset = word_at(entry->record, FUNCTION_PCSP_OFFSET);
    struct cursor field = cursor_from(entry->record, table->version->flag_offset);
    struct go_function function = {
        .role = role_of(name, cursor_u8(&field)),
        .depths = cursor_from(table->values, depths_offset),
    };
    /* C functions are listed too, with nothing known of them. */
    if (field.overrun || !depths_offset || !*name)
        return;

    struct pc_value span = pc_value_before(extent.start);
    for (struct cursor depths = function.depths;
         span.code.end < extent.end && pc_value_next(&depths, &span);)
        function.code = (struct range){extent.start, MIN(span.code.end, extent.end)};
    functions_add(functions,
                  (struct function){function.code.start, function.code.end, name, ORIGIN_RUNTIME});
    /* The signal trampoline is left as a gap, for arch_read_sigreturns(). */
    if (function.role != ROLE_SIGRETURN)
        function_add_rows(rows, &function);
}

bool golang_read(struct rows *rows, struct functions *functions) {
    struct go_table table = {.binary = rows->binary};
    if (!go_table_find(&table))
        return false;

    for (uint64_t i = 0; i < table.function_count; i++) {
        struct go_entry entry = entry_at(&table, i);
        if (entry.extent.end < entry.extent.start)
            break;
        function_read(&table, &entry, rows, functions);
    }
    rows_commit(rows);
    return true;
}

/* One of a function's tables, read forwards as the addresses rise. */
struct go_values {
    struct cursor encoded;
    struct pc_value span;
};

static struct go_values values_open(const struct go_table *table, const struct go_entry *entry,
                                    unsigned field) {
    uint32_t offset = word_at(entry->record, field);
    return (struct go_values){offset ? cursor_from(table->values, offset) : (struct cursor){0},
                              pc_value_before(entry->extent.start)};
}

/* -1 past the table's end. */
static int32_t values_at(struct go_values *values, uint64_t address) {
    while (values->span.code.end <= address)
        if (!pc_value_next(&values->encoded, &values->span)) {
            values->span = (struct pc_value){{address, UINT64_MAX}, -1};
            break;
        }
    return values->span.value;
}

static void function_locate(const struct go_table *table, const struct go_entry *entry,
                            struct lookups lookups) {
    struct go_values files = values_open(table, entry, FUNCTION_PCFILE_OFFSET);
    struct go_values lines = values_open(table, entry, FUNCTION_PCLN_OFFSET);
    uint64_t first_file = word_at(entry->record, FUNCTION_UNIT_OFFSET);
    for (struct lookup *lookup = lookups.begin; lookup < lookups.end; lookup++) {
        int32_t file = values_at(&files, lookup->address),
                line = values_at(&lines, lookup->address);
        if (file < 0 || line < 0)
            continue;
        lookup->file = string_at(table->files, word_at(table->units, 4 * (first_file + file)));
        lookup->line = line;
    }
}

bool golang_locate(const struct binary *binary, struct locations *locations) {
    struct go_table table = {.binary = binary};
    if (!go_table_find(&table))
        return false;
    for (uint64_t i = 0; i < table.function_count; i++) {
        struct go_entry entry = entry_at(&table, i);
        function_locate(&table, &entry, locations_in(locations, entry.extent));
    }
    return true;
}
