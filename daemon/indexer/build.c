#include "indexer/build.h"

#include <xxhash.h>

#include "indexer/arch/arch.h"
#include "indexer/cfi.h"
#include "indexer/debug_files.h"
#include "indexer/gaps.h"
#include "indexer/golang.h"
#include "indexer/golang_layout.h"
#include "indexer/symtab.h"

#define V8_BUILTINS_BYTES_MIN MIB

/* V8's builtins are one long run of code without unwind information. They make and pop frames for
 * each other, which no reading of a single one can follow, but rbp always points at a frame. */
static void read_v8_builtins(struct rows *rows, struct functions *functions) {
    AUTO_VECTOR range_list gaps = gaps_find(rows);
    VECTOR_FOREACH(gap, &gaps) {
        if (gap->end - gap->start < V8_BUILTINS_BYTES_MIN ||
            !symtab_find(rows->binary, "v8dbg_SmiTag", &(struct range){0}))
            continue;
        struct unwind_rule rule = rule_of_type(UNWIND_FRAME_POINTER);
        rows_begin(rows, gap->start, gap->end);
        rows_add(rows, gap->start, &rule);
        rows_end(rows);
        functions_add(functions, (struct function){gap->start, gap->end, "Builtins", ORIGIN_LOCAL});
        rows->has_short_assembly = true;
    }
    rows_commit(rows);
}

/* In order of trust. Returns whether it is a Go program. */
static bool rows_gather(struct rows *rows, struct functions *functions,
                        const struct binary *debug) {
    cfi_read_eh_frame(rows, rows->binary);
    rows_drop(rows, arch_region_omits_frame);
    bool is_go = golang_read(rows, functions);
    arch_read_sigreturns(rows);
    /* Go's .debug_frame repeats its own table, but omits the frame pointer. */
    if (!is_go)
        cfi_read_debug_frame(rows, debug ?: rows->binary);
    read_v8_builtins(rows, functions);
    arch_derive_rows(rows, functions);
    return is_go;
}

static uint32_t segments_write(const struct binary *binary, struct buffer *output) {
    uint32_t count = 0;
    VECTOR_FOREACH(segment, &binary->segments) {
        if (!(segment->p_flags & PF_X))
            continue;
        struct index_segment record = {segment->p_offset, segment->p_vaddr, segment->p_filesz};
        buffer_append(output, &record, sizeof(record));
        count++;
    }
    return count;
}

static uint32_t variables_write(const struct binary *binary, const struct binary *debug,
                                struct buffer *output, struct buffer *names) {
    AUTO_VECTOR struct functions variables = {0};
    symtab_read_variables(&variables, binary, binary);
    if (debug)
        symtab_read_variables(&variables, binary, debug);
    return functions_write(&variables, &(struct rows){0}, output, names);
}

static struct index_symbol symbol_of(struct range range, struct cursor bytes,
                                     struct buffer *names) {
    struct index_symbol record = {range.start, range.end - range.start, .bytes = names->size};
    record.byte_count = MIN(MIN(record.size, cursor_left(&bytes)), SYMBOL_BYTES_MAX);
    buffer_append(names, bytes.at, record.byte_count);
    buffer_uint(names, 0, 1);
    return record;
}

/* `go` is NULL unless it is a Go program. */
static uint32_t symbols_write(const struct binary *binary, const struct binary *debug,
                              const struct golang_description *go, const char *const *wanted,
                              struct buffer *output, struct buffer *names) {
    uint32_t count = 0;
    for (bool has_leader = false; wanted[count]; count++) {
        bool depends = *wanted[count] == SYMBOL_DEPENDS;
        const char *name = wanted[count] + depends;
        struct index_symbol record = {0};
        struct range found;
        bool is_go = strcmp(name, GOLANG_SYMBOL) == 0;
        bool has =
            !is_go && (!depends || has_leader) &&
            (symtab_find(binary, name, &found) || (debug && symtab_find(debug, name, &found)));
        has_leader = depends ? has_leader : has;
        if (has)
            record = symbol_of(found, binary_bytes_at(binary, found.start), names);
        else if (is_go && go)
            record =
                symbol_of((struct range){1, 1 + sizeof(*go)}, cursor_over(go, sizeof(*go)), names);
        buffer_append(output, &record, sizeof(record));
    }
    return count;
}

void index_build(const struct binary *binary, const struct binary *debug, const char *const *wanted,
                 struct buffer *output) {
    AUTO(binary) *embedded = debug ? NULL : debug_file_embedded(binary);
    AUTO_VECTOR struct functions functions = {0};
    symtab_read_functions(&functions, binary);
    if (debug || embedded)
        symtab_read_functions(&functions, debug ?: embedded);
    symtab_read_stubs(&functions, binary);

    AUTO(rows) *rows = rows_new(binary);
    bool is_go = rows_gather(rows, &functions, debug);
    struct golang_description go = {0};
    if (is_go)
        go = golang_describe(binary, &functions);

    struct index_header header = {
        .version = INDEX_VERSION,
        .lacks_debug_file = !debug && !binary_has_section(binary, ".symtab"),
    };
    memcpy(header.build_id, binary_identity(binary).text, sizeof(header.build_id));
    AUTO_BUFFER names = {0};
    buffer_extend(output, sizeof(header));
    header.segment_count = segments_write(binary, output);
    header.function_count = functions_write(&functions, rows, output, &names);
    header.variable_count = variables_write(binary, debug ?: embedded, output, &names);
    header.symbol_count = symbols_write(binary, debug, is_go ? &go : NULL, wanted, output, &names);
    header.layout = rows_write(rows, output);
    header.names_size = names.size;
    buffer_append(output, names.bytes, names.size);

    memcpy(output->bytes, &header, sizeof(header));
    size_t skipped = sizeof(header.checksum);
    header.checksum = XXH3_64bits(output->bytes + skipped, output->size - skipped);
    memcpy(output->bytes, &header.checksum, skipped);
}
