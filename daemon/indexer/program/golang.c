/* The layouts are those of pcHeader and moduledata in Go's runtime/symtab.go, and of _func in
 * runtime/runtime2.go. */
#include "indexer/program/golang.h"

#include "indexer/program/x86.h"

#define HEADER_TEXT_OFFSET 24
#define MODULE_TEXT_OFFSET 176
#define FUNCTION_PCSP_OFFSET 16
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
    ROLE_LEAVES,   /* moves to another stack for good */
    ROLE_SIGRETURN,
};

/* Where the function's flags do not tell. */
static const struct {
    const char *name;
    enum role role;
} known_roles[] = {
    {"_rt0_amd64", ROLE_ROOT},
    {"_rt0_amd64_linux", ROLE_ROOT},
    {"gogo", ROLE_LEAVES},
    {"runtime.clone", ROLE_LEAVES},
    {"runtime.mcall", ROLE_LEAVES},
    {"runtime.morestack", ROLE_LEAVES},
    {"runtime.sigreturn", ROLE_SIGRETURN},
    {"runtime.sigreturn__sigaction", ROLE_SIGRETURN},
    {"runtime.sigtramp", ROLE_ORDINARY},
};

struct go_table {
    const struct binary *binary;
    const struct version *version;
    uint64_t function_count;
    uint64_t text;
    struct cursor names, values, functions;
};

struct go_function {
    struct range code;
    enum role role;
    struct cursor depths; /* the encoded table from address to how far rsp has moved */
};

/* A stretch of a function in which rsp stays put. */
struct stretch {
    struct range code;
    int32_t depth;
};

static struct cursor cursor_from(struct cursor cursor, uint64_t offset) {
    cursor_bytes(&cursor, offset);
    return cursor;
}

/* Some linkers leave a position-independent file's pointers to its relocations. */
static uint64_t pointer_at(const struct binary *binary, uint64_t address) {
    struct cursor bytes = binary_bytes_at(binary, address);
    uint64_t value = cursor_u64(&bytes);
    struct cursor relocations = binary_section(binary, ".rela.dyn").bytes;
    while (!value && cursor_left(&relocations)) {
        uint64_t place = cursor_u64(&relocations), info = cursor_u64(&relocations);
        uint64_t addend = cursor_u64(&relocations);
        if (place == address && ELF64_R_TYPE(info) == R_X86_64_RELATIVE)
            value = addend;
    }
    return value;
}

static bool table_read(struct go_table *table, uint64_t address) {
    struct cursor all = binary_bytes_at(table->binary, address), header = all;
    cursor_bytes(&header, sizeof(table->version->header));
    table->function_count = cursor_u64(&header);
    cursor_bytes(&header, 16); /* the count of files, and the text's address */
    table->names = cursor_from(all, cursor_u64(&header));
    cursor_bytes(&header, 16); /* compilation units and files */
    table->values = cursor_from(all, cursor_u64(&header));
    table->functions = cursor_from(all, cursor_u64(&header));
    if (header.overrun || table->names.overrun || table->values.overrun ||
        table->function_count == 0 || table->function_count > cursor_left(&table->functions) / 8)
        return false;

    /* From Go 1.26 on, only the module's description has it. */
    struct section module = binary_section(table->binary, ".go.module");
    table->text = pointer_at(table->binary, module.handle ? module.address + MODULE_TEXT_OFFSET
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
    /* A C linker merges the latter with its like. */
    return binary_section(binary, ".go.buildinfo").handle &&
           table_find_in(table, binary_section(binary, ".data.rel.ro"));
}

static struct stretch stretch_before(uint64_t start) {
    return (struct stretch){{start, start}, -1};
}

static bool stretch_next(struct cursor *depths, struct stretch *stretch) {
    uint64_t zigzag = cursor_uleb(depths), length = cursor_uleb(depths);
    if (zigzag == 0 || zigzag > UINT32_MAX || length > UINT32_MAX || depths->overrun)
        return false;
    stretch->depth = (int32_t)((uint32_t)stretch->depth + ((zigzag >> 1) ^ -(zigzag & 1)));
    stretch->code = (struct range){stretch->code.end, stretch->code.end + length};
    return stretch->depth >= 0 && stretch->depth < INT32_MAX - 8;
}

/* Where the instruction ends that saves rbp just below the return address; 0 if this stretch, the
 * function's first with a frame, has none. From Go 1.21 on it is the push that opened it. */
static uint64_t bp_saved_from(const struct binary *binary, const struct stretch *stretch) {
    struct x86_instruction instruction;
    if (stretch->depth == 8 &&
        x86_decode(binary_bytes_at(binary, stretch->code.start - 1), &instruction) &&
        instruction.effect == X86_PUSH && instruction.source == X86_BP)
        return stretch->code.start;
    if (x86_decode(binary_bytes_at(binary, stretch->code.start), &instruction) &&
        instruction.effect == X86_STORE && instruction.source == X86_BP &&
        instruction.amount == stretch->depth - 8)
        return stretch->code.start + instruction.length;
    return 0;
}

/* Where the first instruction ends that moves rsp in a way that the table does not tell of. */
static uint64_t stack_switched_from(const struct binary *binary, struct range code) {
    struct x86_instruction instruction;
    for (uint64_t address = code.start;
         address < code.end && x86_decode(binary_bytes_at(binary, address), &instruction);) {
        address += instruction.length;
        if (instruction.destination == X86_SP &&
            (instruction.effect != X86_COPY || instruction.source != X86_SP))
            return address;
    }
    return code.end;
}

static struct unwind_rule go_rule(uint8_t cfa_register, int32_t cfa_offset, bool bp_saved) {
    struct unwind_rule rule = rule_from_register(cfa_register, cfa_offset);
    rule.saved_places = rule_places(bp_saved ? PLACE_CFA : PLACE_SAME, PLACE_LOST);
    rule.bp_offset = bp_saved ? -16 : 0;
    return rule;
}

static void stretch_add(struct rows *rows, const struct stretch *stretch, uint64_t saved_from,
                        uint64_t switched_from, const struct unwind_rule *switched) {
    const uint64_t changes[] = {stretch->code.start, MIN(saved_from, switched_from),
                                MAX(saved_from, switched_from)};
    for (size_t i = 0; i < LENGTH(changes); i++) {
        uint64_t address = changes[i];
        if (address < stretch->code.start || address >= stretch->code.end)
            continue;
        bool has_frame = saved_from && address >= saved_from && stretch->depth > 0;
        struct unwind_rule rule = go_rule(REGISTER_SP, stretch->depth + 8, has_frame);
        /* Once the frame is taken down again, the table is right, and rbp is the caller's. */
        bool is_back = saved_from && stretch->depth == 0 && switched->type != UNWIND_ROOT;
        rows_add(rows, address, address >= switched_from && !is_back ? switched : &rule);
    }
}

static void function_add_rows(struct rows *rows, const struct go_function *function) {
    struct unwind_rule switched = function->role == ROLE_SWITCHES ? go_rule(REGISTER_BP, 16, true)
                                                                  : rule_of_type(UNWIND_ROOT);
    uint64_t switched_from = function->role == ROLE_ROOT ? function->code.start
                             : function->role == ROLE_ORDINARY
                                 ? function->code.end
                                 : stack_switched_from(rows->binary, function->code);
    uint64_t saved_from = 0;
    bool seen_frame = false;
    rows_begin(rows, function->code.start, function->code.end);
    struct cursor depths = function->depths;
    for (struct stretch stretch = stretch_before(function->code.start);
         stretch.code.end < function->code.end && stretch_next(&depths, &stretch);) {
        if (stretch.depth > 0 && !seen_frame)
            saved_from = bp_saved_from(rows->binary, &stretch);
        seen_frame |= stretch.depth > 0;
        stretch_add(rows, &stretch, saved_from, switched_from, &switched);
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

/* `room` reaches to the next function. */
static void function_read(const struct go_table *table, struct range room, struct cursor record,
                          struct rows *rows, struct functions *functions) {
    struct cursor field = cursor_from(record, 4);
    struct cursor name_bytes = cursor_from(table->names, cursor_u32(&field));
    const char *name = cursor_string(&name_bytes);
    field = cursor_from(record, FUNCTION_PCSP_OFFSET);
    uint32_t depths_offset = cursor_u32(&field);
    field = cursor_from(record, table->version->flag_offset);
    struct go_function function = {
        .role = role_of(name, cursor_u8(&field)),
        .depths = cursor_from(table->values, depths_offset),
    };
    /* C functions are listed too, with nothing known of them. */
    if (field.overrun || !depths_offset || !*name)
        return;

    struct stretch stretch = stretch_before(room.start);
    for (struct cursor depths = function.depths;
         stretch.code.end < room.end && stretch_next(&depths, &stretch);)
        function.code = (struct range){room.start, MIN(stretch.code.end, room.end)};
    functions_add(functions,
                  (struct function){function.code.start, function.code.end, name, ORIGIN_RUNTIME});
    /* That one is left as a gap, to be found as musl's is. */
    if (function.role != ROLE_SIGRETURN)
        function_add_rows(rows, &function);
}

bool golang_read(struct rows *rows, struct functions *functions) {
    struct go_table table = {.binary = rows->binary};
    if (!go_table_find(&table))
        return false;

    struct cursor entries = table.functions;
    uint32_t start = cursor_u32(&entries);
    for (uint64_t i = 0; i < table.function_count; i++) {
        struct cursor record = cursor_from(table.functions, cursor_u32(&entries));
        uint32_t end = cursor_u32(&entries);
        if (entries.overrun || end < start)
            break;
        function_read(&table, (struct range){table.text + start, table.text + end}, record, rows,
                      functions);
        start = end;
    }
    rows_settle(rows);
    return true;
}
