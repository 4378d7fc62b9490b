#include "indexer/build.h"

#include <xxhash.h>

#include "indexer/arch/x86.h"
#include "indexer/cfi.h"
#include "indexer/companions.h"
#include "indexer/fibers.h"
#include "indexer/flow.h"
#include "indexer/frame_pointers.h"
#include "indexer/gaps.h"
#include "indexer/golang.h"
#include "indexer/symtab.h"

#define PROLOGUE_BYTES 64
/* To look at a large file's many smaller functions would read all of it. */
#define CHECKED_BYTES_MIN 256

/* Old linkers give libraries an entry point that is merely the start of their code. */
static bool entry_point_is_real(const struct binary *binary) {
    GElf_Phdr interpreter;
    if (binary->header.e_type == ET_EXEC || binary_program_header(binary, PT_INTERP, &interpreter))
        return true;
    /* A loader starts by clearing rbp or by handing on the stack's address. */
    struct cursor code = binary_bytes_at(binary, binary->header.e_entry);
    struct x86_instruction first;
    for (int i = 0; i < 2 && x86_decode(code, &first); i++) {
        if ((first.effect == X86_ZERO && first.destination == X86_BP) ||
            (first.effect == X86_COPY && first.source == X86_SP && first.destination > X86_BP))
            return true;
        if (first.effect != X86_OTHER)
            break;
        cursor_bytes(&code, first.length);
    }
    return false;
}

/* Assembly often opens and closes its unwind information with nothing between, which claims that
 * rsp never moves. */
static bool piece_omits_its_frame(const struct rows *rows, const struct piece *piece) {
    const struct unwind_rule at_entry = rule_from_register(REGISTER_SP, 8);
    const struct unwind_rule *rule = &rows->rules.items[rows->rows.items[piece->first_row].rule];
    uint64_t size = piece->end - piece->start;
    if (piece->row_count > 1 || memcmp(rule, &at_entry, sizeof(at_entry)) != 0 ||
        (size < CHECKED_BYTES_MIN && rows->binary->size >= SMALL_FILE_BYTES))
        return false;
    struct cursor code = binary_bytes_at(rows->binary, piece->start);
    code = cursor_take(&code, MIN(size, PROLOGUE_BYTES));
    for (struct x86_instruction next; x86_decode(code, &next); cursor_bytes(&code, next.length)) {
        if (next.effect == X86_PUSH)
            return true;
        if (next.destination == X86_SP) /* by sub or and, not to another stack */
            return next.effect == X86_OTHER || (next.source == X86_SP && next.amount < 0);
        if (next.effect == X86_JUMP || next.effect == X86_RETURN || next.effect == X86_TRAP)
            break;
    }
    return false;
}

/* In order of trust. */
static void rows_gather(struct rows *rows, struct functions *functions,
                        const struct binary *debug) {
    cfi_read_eh_frame(rows, rows->binary);
    rows_drop(rows, piece_omits_its_frame);
    bool is_go = golang_read(rows, functions);
    gaps_read_sigreturns(rows);
    /* Go's repeats its table, less the frame pointer. */
    if (!is_go)
        cfi_read_debug_frame(rows, debug ?: rows->binary);

    uint64_t entry_point = entry_point_is_real(rows->binary) ? rows->binary->header.e_entry : 0;
    const struct unwind_rule root = rule_of_type(UNWIND_ROOT);
    rows_override(rows, entry_point, &root);
    AUTO_VECTOR struct gaps gaps = gaps_find(rows);
    fibers_find(rows, &gaps);
    frame_pointers_find(rows, &gaps, functions);
    flow_read(rows, functions, entry_point);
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

static uint32_t symbols_write(const struct binary *binary, const struct binary *debug,
                              const char *const *wanted, struct buffer *output,
                              struct buffer *names) {
    uint32_t count = 0;
    for (; wanted[count]; count++) {
        struct index_symbol record = {0};
        struct range found;
        if (symtab_find(binary, wanted[count], &found) ||
            (debug && symtab_find(debug, wanted[count], &found))) {
            struct cursor bytes = binary_bytes_at(binary, found.start);
            record.address = found.start;
            record.size = found.end - found.start;
            record.bytes = names->size;
            record.byte_count = MIN(MIN(record.size, cursor_left(&bytes)), SYMBOL_BYTES_MAX);
            buffer_append(names, bytes.at, record.byte_count);
            buffer_uint(names, 0, 1);
        }
        buffer_append(output, &record, sizeof(record));
    }
    return count;
}

void index_build(const struct binary *binary, const struct binary *debug, const char *const *wanted,
                 struct buffer *output) {
    AUTO(binary) *embedded = debug ? NULL : companion_embedded(binary);
    AUTO_VECTOR struct functions functions = {0};
    symtab_read_functions(&functions, binary);
    if (debug || embedded)
        symtab_read_functions(&functions, debug ?: embedded);
    symtab_read_stubs(&functions, binary);

    AUTO(rows) *rows = rows_new(binary);
    rows_gather(rows, &functions, debug);

    struct index_header header = {
        .version = INDEX_VERSION,
        .lacks_debug_file = !debug && !binary_has_section(binary, ".symtab"),
    };
    memcpy(header.build_id, binary_identity(binary).text, sizeof(header.build_id));
    AUTO_BUFFER names = {0};
    buffer_extend(output, sizeof(header));
    header.segment_count = segments_write(binary, output);
    header.function_count = functions_write(&functions, rows, output, &names);
    header.symbol_count = symbols_write(binary, debug, wanted, output, &names);
    header.layout = rows_write(rows, output);
    header.names_size = names.size;
    buffer_append(output, names.bytes, names.size);

    memcpy(output->bytes, &header, sizeof(header));
    size_t skipped = sizeof(header.checksum);
    header.checksum = XXH3_64bits(output->bytes + skipped, output->size - skipped);
    memcpy(output->bytes, &header.checksum, skipped);
}
