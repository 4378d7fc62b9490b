#include "indexer/entries.h"

#include "index/demangle.h"
#include "index/job.h"
#include "indexer/arch/arch.h"
#include "indexer/debug_files.h"
#include "indexer/golang.h"
#include "indexer/symtab.h"

struct listing {
    const struct binary *binary;
    const char *const *wanted;
    struct buffer *output;
};

static void entry_add(void *context, const char *name, uint64_t address, bool is_resolver) {
    const struct listing *listing = context;
    const char *const *wanted = listing->wanted;
    while (*wanted && strcmp(*wanted, name) != 0)
        wanted++;
    const GElf_Phdr *segment = binary_code_segment(listing->binary, address);
    if (!segment || (*listing->wanted && !*wanted) ||
        strnlen(name, FUNCTION_NAME_MAX) == FUNCTION_NAME_MAX)
        return;
    struct entry_record record = {address - segment->p_vaddr + segment->p_offset, is_resolver,
                                  arch_probe_place(binary_bytes_at(listing->binary, address))};
    buffer_append(listing->output, &record, sizeof(record));
    buffer_append(listing->output, name, strlen(name) + 1);
    demangle(name, "", listing->output);
}

void entries_write(const struct binary *binary, const struct binary *debug,
                   const char *const *wanted, struct buffer *output) {
    struct listing listing = {binary, wanted, output};
    AUTO(binary) *embedded = debug ? NULL : debug_file_embedded(binary);
    symtab_list_entries(binary, entry_add, &listing);
    if (debug || embedded)
        symtab_list_entries(debug ?: embedded, entry_add, &listing);
    if (*wanted)
        return;
    AUTO(rows) *rows = rows_new(binary);
    AUTO_VECTOR struct functions of_go = {0};
    golang_read(rows, &of_go);
    VECTOR_FOREACH(function, &of_go.all)
        entry_add(&listing, function->name, function->start, false);
}
