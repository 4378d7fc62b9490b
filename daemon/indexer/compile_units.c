/* Each compilation unit that covers a wanted address is walked once, for all of them. libdw's own
 * look-up walks it for each address, and needs .debug_aranges, which clang does not write. */
#include "indexer/compile_units.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "indexer/debug_files.h"

#define NESTING_MAX 512

struct unit {
    const struct binary *dwarf_file;
    struct locations *locations;
    Dwarf_Die root;
    const char *folder;
    Dwarf_Files *files;
    size_t first_scope; /* lower ones are of earlier units */
};

/* The lookups in each of an entry's ranges in turn. */
struct coverage {
    Dwarf_Die *entry;
    ptrdiff_t position;
    Dwarf_Addr base;
    struct lookups lookups;
};

static struct lookup *coverage_next(const struct unit *unit, struct coverage *coverage) {
    while (coverage->lookups.begin == coverage->lookups.end) {
        Dwarf_Addr start, end;
        coverage->position =
            dwarf_ranges(coverage->entry, coverage->position, &coverage->base, &start, &end);
        if (coverage->position <= 0)
            return NULL;
        /* The linker leaves the functions that it discarded at or near address 0. */
        if (start > 1 && binary_code_segment(unit->dwarf_file, start))
            coverage->lookups = locations_in(unit->locations, (struct range){start, end});
    }
    return coverage->lookups.begin++;
}

static const char *entry_string(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static uint64_t entry_number(Dwarf_Die *entry, unsigned name, uint64_t otherwise) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? otherwise : number;
}

static uint32_t scope_add(const struct unit *unit, Dwarf_Die *entry, uint32_t caller) {
    uint64_t file = entry_number(entry, DW_AT_call_file, UINT64_MAX);
    struct scope scope = {
        .symbol = entry_string(entry, DW_AT_linkage_name)
                      ?: entry_string(entry, DW_AT_MIPS_linkage_name)
                             ?: entry_string(entry, DW_AT_name),
        .call_file = dwarf_filesrc(unit->files, file, NULL, NULL),
        .call_line = entry_number(entry, DW_AT_call_line, 0),
        .caller = caller,
    };
    VECTOR_PUSH(&unit->locations->scopes, scope);
    return unit->locations->scopes.count - 1;
}

/* The scope that the entry now has, or 0 if no lookup is in it. A function that several units have
 * a copy of stays with the first. */
static uint32_t entry_claim(const struct unit *unit, Dwarf_Die *entry, uint32_t caller) {
    uint32_t scope = 0;
    struct coverage coverage = {.entry = entry};
    for (struct lookup *lookup; (lookup = coverage_next(unit, &coverage));)
        if (caller ? lookup->scope >= caller : !lookup->scope || lookup->scope >= unit->first_scope)
            lookup->scope = scope = scope ?: scope_add(unit, entry, caller);
    return scope;
}

/* A function may lie anywhere: a lambda's is in a class in another function. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX
static void children_walk(const struct unit *unit, Dwarf_Die *parent, uint32_t scope, int depth) {
    Dwarf_Die entry;
    if (depth == NESTING_MAX || dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram) {
            children_walk(unit, &entry, entry_claim(unit, &entry, 0), depth + 1);
        } else if (tag == DW_TAG_inlined_subroutine) {
            uint32_t inner = scope ? entry_claim(unit, &entry, scope) : 0;
            if (inner)
                children_walk(unit, &entry, inner, depth + 1);
        } else {
            children_walk(unit, &entry, scope, depth + 1);
        }
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

static void unit_read(struct unit *unit) {
    bool is_wanted = false;
    struct coverage coverage = {.entry = &unit->root};
    for (struct lookup *lookup; (lookup = coverage_next(unit, &coverage));) {
        if (lookup->scope || lookup->file)
            continue;
        is_wanted = true;
        Dwarf_Line *row = dwarf_getsrc_die(&unit->root, lookup->address);
        int line = 0;
        dwarf_lineno(row, &line);
        lookup->line = line;
        lookup->file = dwarf_linesrc(row, NULL, NULL);
        lookup->folder = unit->folder;
    }
    if (!is_wanted)
        return;
    dwarf_getsrcfiles(&unit->root, &unit->files, NULL);
    children_walk(unit, &unit->root, 0, 0);
}

static void units_read(Dwarf *dwarf, const struct binary *dwarf_file, struct locations *locations) {
    Dwarf_Die root;
    uint8_t type;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, &type, &root, NULL) == 0;)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            unit_read(&(struct unit){
                .dwarf_file = dwarf_file,
                .locations = locations,
                .root = root,
                .folder = entry_string(&root, DW_AT_comp_dir),
                .first_scope = locations->scopes.count,
            });
}

static void dwarf_cleanup(Dwarf **dwarf) {
    dwarf_end(*dwarf);
}

void compile_units_locate(const struct binary *dwarf_file, struct locations *locations,
                          struct buffer *output) {
    AUTO(binary) *shared_file = NULL;
    CLEANUP(dwarf_cleanup) Dwarf *shared = NULL;
    CLEANUP(dwarf_cleanup) Dwarf *dwarf = dwarf_begin_elf(dwarf_file->elf, DWARF_C_READ, NULL);
    if (!dwarf) {
        locations_write(locations, LINES_UNREADABLE, output);
        return;
    }

    const char *link;
    const void *id;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &id);
    if (id_size > 0)
        shared_file = debug_file_find_shared(build_id_text(id, id_size).text, link);
    if (shared_file && (shared = dwarf_begin_elf(shared_file->elf, DWARF_C_READ, NULL)))
        dwarf_setalt(dwarf, shared);

    units_read(dwarf, dwarf_file, locations);
    locations_write(locations, id_size > 0 && !shared ? LINES_LACK_SHARED_FILE : LINES_READ,
                    output);
}
