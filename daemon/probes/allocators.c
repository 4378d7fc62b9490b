#include "probes/allocators.h"

#include <string.h>

#include "base/options.h"
#include "base/text.h"
#include "probes/files.h"

/* glibc's and musl's names, jemalloc's own, and tcmalloc's for the operators of C++. Other
 * functions, such as reallocarray(), call these. */
static const struct allocator_function {
    const char *name;
    enum allocator_call call;
} functions[] = {
    {"malloc", CALL_MALLOC},
    {"calloc", CALL_CALLOC},
    {"realloc", CALL_REALLOC},
    {"memalign", CALL_MEMALIGN},
    {"aligned_alloc", CALL_MEMALIGN},
    {"posix_memalign", CALL_POSIX_MEMALIGN},
    {"valloc", CALL_NEW},
    {"pvalloc", CALL_NEW},
    {"free", CALL_FREE},
    {"free_sized", CALL_FREE},
    {"free_aligned_sized", CALL_FREE},

    {"mallocx", CALL_NEW},
    {"rallocx", CALL_REALLOC},
    {"dallocx", CALL_FREE},
    {"sdallocx", CALL_FREE},

    {"tc_new", CALL_NEW},
    {"tc_new_nothrow", CALL_NEW},
    {"tc_new_aligned", CALL_NEW},
    {"tc_new_aligned_nothrow", CALL_NEW},
    {"tc_newarray", CALL_NEW},
    {"tc_newarray_nothrow", CALL_NEW},
    {"tc_newarray_aligned", CALL_NEW},
    {"tc_newarray_aligned_nothrow", CALL_NEW},
};

/* The malloc() of any other file may pass its calls on to one of these. */
static const char *const known_files[] = {"libc.so",     "libc-",       "ld-musl",
                                          "libjemalloc", "libtcmalloc", NULL};

/* That programs give to a jemalloc that they link in. */
static const char *const prefixes[] = {"", "je_", "_rjem_"};

/* The forms of new and delete: these, for arrays too, and with each ending. An allocator's own do
 * not go through malloc() and free(). */
#define OPERATOR_NEW "_Zn"
static const char *const operators[] = {"_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"};
static const char *const operator_endings[] = {"", "RKSt9nothrow_t", "St11align_val_t",
                                               "St11align_val_tRKSt9nothrow_t"};

struct finding {
    struct uprobe_set *set;
    bool is_jemalloc, may_be_wrapper, has_malloc;
};

static void add_entry(struct uprobe_set *set, const struct function_entry *entry,
                      enum allocator_call call) {
    static const uint8_t arguments[] = {
        [CALL_MALLOC] = 1,  [CALL_NEW] = 1,      [CALL_CALLOC] = 2,
        [CALL_REALLOC] = 2, [CALL_MEMALIGN] = 2, [CALL_POSIX_MEMALIGN] = 3,
        [CALL_FREE] = 1};
    struct probe_place place = entry->record.quick;
    if (place.arguments < arguments[call])
        place = (struct probe_place){0};
    int32_t jump = place.jump ? (int32_t)((uint32_t)place.jump - place.skip) : 0;
    uprobe_set_add(set, (struct uprobe_site){entry->record.offset + place.skip, jump, call});
}

static void take_entry(void *context, const struct function_entry *entry) {
    struct finding *finding = context;
    struct text name = text_of(entry->symbol);
    if (entry->record.is_resolver)
        return;
    /* A program's own operator new calls malloc(), and may well throw, which it must not do through
     * a probe on its return. */
    if (text_starts(name, "_Z") && (finding->is_jemalloc || !text_starts(name, OPERATOR_NEW)))
        add_entry(finding->set, entry, text_starts(name, OPERATOR_NEW) ? CALL_NEW : CALL_FREE);
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        text_strip_start(&name, prefixes[i]);
    for (size_t i = 0; i < LENGTH(functions); i++)
        if (text_is(name, functions[i].name)) {
            bool is_malloc = functions[i].call == CALL_MALLOC;
            add_entry(finding->set, entry,
                      is_malloc && finding->may_be_wrapper ? CALL_NEW : functions[i].call);
            finding->has_malloc |= is_malloc;
        }
}

void allocator_find(struct uprobe_set *set, const char *path) {
    AUTO_VECTOR string_list symbols = {0};
    for (size_t i = 0; i < LENGTH(functions); i++)
        for (size_t j = 0; j < LENGTH(prefixes); j++)
            VECTOR_PUSH(&symbols, xasprintf("%s%s", prefixes[j], functions[i].name));
    for (size_t i = 0; i < LENGTH(operators); i++)
        for (size_t j = 0; j < LENGTH(operator_endings); j++)
            VECTOR_PUSH(&symbols, xasprintf("%s%s", operators[i], operator_endings[j]));
    VECTOR_PUSH(&symbols, NULL);

    struct text name = text_of(basename(path));
    struct finding finding = {set, text_starts(name, "libjemalloc"),
                              .may_be_wrapper = !text_starts_any(name, known_files)};
    set->is_allocator = true;
    if (file_visit_entries(set->fd, symbols.items, take_entry, &finding) < 0 || !finding.has_malloc)
        VECTOR_FREE(&set->sites);
    VECTOR_FOREACH(symbol, &symbols)
        free((char *)*symbol);
}
