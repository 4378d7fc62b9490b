#include "client/analysis/functions.h"

#define WAIT_NAME_SIZE 24

static uint32_t add_marker(struct functions *functions, const char *name) {
    VECTOR_PUSH(&functions->list, (struct function){name, "", FRAME_MARKER, .is_system = true});
    return functions->list.count - 1;
}

bool function_is_in_libc(const struct function *function) {
    static const char *const libraries[] = {"libc.so", "libc-", "libpthread", "ld-musl"};
    for (size_t i = 0; i < LENGTH(libraries); i++)
        if (strncmp(function_module(function), libraries[i], strlen(libraries[i])) == 0)
            return true;
    return false;
}

/* Each frame's function, as the first frame that has it. Most names have one function, so the first
 * of a name is found by position and only the others by hash. */
static void find_first_frames(const struct profile *profile, uint32_t *ret) {
    const struct frame *frames = profile->frames.items;
    const struct module *modules = profile->modules.items;
    AUTO_FREE uint32_t *of_name = xreallocarray(NULL, profile->strings.count, sizeof(*of_name));
    for (size_t i = profile->frames.count; i-- > 1;)
        of_name[frames[i].name] = i;
    AUTO_TABLE others = {0};
    for (size_t i = 1; i < profile->frames.count; i++) {
        const struct frame *frame = &frames[i], *first = &frames[ret[i] = of_name[frame->name]];
        uint32_t path = modules[frame->module].path;
        if (frame->kind == first->kind && path == modules[first->module].path)
            continue;
        struct table_entry *entry =
            table_insert(&others, (uint64_t)frame->name << 32 | path << 3 | frame->kind);
        ret[i] = entry->number = entry->number ?: i;
    }
}

static void add_frames(struct functions *functions) {
    const struct profile *profile = functions->profile;
    AUTO_FREE struct function *of_module = xcalloc(profile->modules.count, sizeof(*of_module));
    for (size_t i = 0; i < profile->modules.count; i++) {
        of_module[i].module = profile_string(profile, profile->modules.items[i].path);
        of_module[i].is_system = function_is_in_libc(&of_module[i]);
    }
    uint32_t *of_frame = functions->of_frame = xcalloc(profile->frames.count, sizeof(uint32_t));
    find_first_frames(profile, of_frame);
    size_t count = functions->list.count;
    VECTOR_RESERVE(&functions->list, count + profile->frames.count);
    for (uint32_t i = 1; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        const struct function *module = &of_module[frame->module];
        bool is_system =
            module->is_system | (frame->kind == FRAME_KERNEL) | (frame->kind == FRAME_MARKER);
        /* Each frame is written as a new function, which only the first then keeps: no branch. */
        functions->list.items[count] = (struct function){profile_string(profile, frame->name),
                                                         module->module, frame->kind, is_system, i};
        uint32_t first = of_frame[i];
        of_frame[i] = count;
        of_frame[i] = of_frame[first];
        count += first == i;
    }
    functions->list.count = count;
}

struct functions *functions_new(const struct profile *profile) {
    struct functions *functions = NEW(struct functions);
    functions->profile = profile;
    add_marker(functions, "");
    functions->of_empty_stack = add_marker(functions, "[no stack]");
    static char wait_names[REASON_COUNT][WAIT_NAME_SIZE];
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        snprintf(wait_names[reason], WAIT_NAME_SIZE, "[wait:%s]", reason_names[reason]);
        functions->of_reason[reason] = add_marker(functions, wait_names[reason]);
    }
    add_frames(functions);
    return functions;
}

void functions_free(struct functions *functions) {
    if (!functions)
        return;
    VECTOR_FREE(&functions->list);
    free(functions->of_frame);
    free(functions);
}

const char *function_space(const struct function *function) {
    static const char *const names[] = {
        [FRAME_NATIVE] = "user",     [FRAME_KERNEL] = "kernel",           [FRAME_JIT] = "jit",
        [FRAME_INLINED] = "inlined", [FRAME_INTERPRETED] = "interpreted", [FRAME_MARKER] = "",
    };
    return names[function->kind];
}

const char *function_module(const struct function *function) {
    const char *slash = strrchr(function->module, '/');
    return slash ? slash + 1 : function->module;
}

/* What Go parks in, which says as little as the C library does for a thread. */
static bool is_parking(const struct function *function) {
    static const char *const packages[] = {"runtime.", "internal/", "sync.", "time.Sleep"};
    for (size_t i = 0; i < LENGTH(packages); i++)
        if (text_starts(text_of(function->name), packages[i]))
            return true;
    return false;
}

/* Those of an allocator that is linked in, and their usual wrappers, such as xmalloc(). */
static bool has_allocators_name(const char *name) {
    static const char *const prefixes[] = {"libc_", "rjem_", "je_", "tc_", "g_", "x", "z", "try"};
    static const char *const names[] = {"malloc",
                                        "malloc0",
                                        "malloc_usable",
                                        "mallocx",
                                        "calloc",
                                        "calloc_usable",
                                        "realloc",
                                        "realloc_usable",
                                        "reallocarray",
                                        "rallocx",
                                        "memalign",
                                        "posix_memalign",
                                        "aligned_alloc",
                                        "valloc",
                                        "strdup",
                                        "strndup",
                                        "new",
                                        "newarray",
                                        "int_malloc",
                                        "sysmalloc",
                                        "default_morecore",
                                        "sbrk",
                                        "brk",
                                        "mmap",
                                        "mmap64",
                                        "mremap",
                                        "mprotect"};
    struct text rest = text_of(name + strspn(name, "_"));
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        text_strip_start(&rest, prefixes[i]);
    for (size_t i = 0; i < LENGTH(names); i++)
        if (text_is(rest, names[i]))
            return true;
    return false;
}

/* An allocator, and the containers of C++ and Rust. */
static bool is_allocating(const struct function *function) {
    static const char *const modules[] = {"libjemalloc", "libtcmalloc", "libstdc++", "libc++",
                                          NULL};
    static const char *const starts[] = {"operator new", "std::",       "__gnu_cxx::", "alloc::",
                                         "core::",       "hashbrown::", "__rust_",     "__rdl_",
                                         "__rustc",      "tcmalloc::",  NULL};
    return function->is_system || text_starts_any(text_of(function_module(function)), modules) ||
           text_starts_any(text_of(function->name + (*function->name == '<')), starts) ||
           strstr(function->name, " as alloc::") || strstr(function->name, " as core::fmt::") ||
           has_allocators_name(function->name);
}

/* An interpreter allocates for the code that it runs. An extension allocates for itself. */
static uint32_t allocating_stack(const struct functions *functions, uint32_t stack) {
    static const char *const interpreters[] = {"python", "libpython", "ruby", "libruby",
                                               "php",    "libphp",    NULL};
    const struct stack *stacks = functions->profile->stacks.items;
    uint32_t in_interpreter = 0;
    for (uint32_t at = stack; at; at = stacks[at].parent) {
        const struct function *function =
            &functions->list.items[functions->of_frame[stacks[at].frame]];
        if (function->kind == FRAME_INTERPRETED)
            return at;
        if (text_starts_any(text_of(function_module(function)), interpreters))
            in_interpreter = in_interpreter ?: at;
        else if (!is_allocating(function))
            return at;
    }
    return in_interpreter ?: stack;
}

uint32_t functions_self_stack(const struct functions *functions, const struct sample *sample) {
    if (PARTS_OF_BYTES & 1U << sample->kind)
        return allocating_stack(functions, sample->stack);
    const struct stack *stacks = functions->profile->stacks.items;
    for (uint32_t at = sample->stack; at && PARTS_OF_WAITS & 1U << sample->kind;
         at = stacks[at].parent) {
        const struct function *function =
            &functions->list.items[functions->of_frame[stacks[at].frame]];
        if (!function->is_system && !(sample->kind == KIND_GOROUTINES && is_parking(function)))
            return at;
    }
    return sample->reason ? 0 : sample->stack;
}

uint32_t functions_self(const struct functions *functions, const struct sample *sample) {
    uint32_t at = functions_self_stack(functions, sample);
    return functions->of_frame[functions->profile->stacks.items[at].frame]
               ?: functions->of_reason[sample->reason]
               ?: functions->of_empty_stack;
}

struct ranking {
    const struct functions *functions;
    bool by_total;
};

static int compare_weights(const void *left, const void *right, void *context) {
    const struct function_weight *a = left, *b = right;
    const struct ranking *ranking = context;
    const struct profile *profile = ranking->functions->profile;
    const struct function *list = ranking->functions->list.items;
    return (ranking->by_total ? COMPARE(b->total, a->total) : 0)
               ?: COMPARE(b->self, a->self)
               ?: COMPARE(b->total, a->total)
               ?: strcmp(profile_string(profile, a->process), profile_string(profile, b->process))
               ?: strcmp(list[a->function].name, list[b->function].name)
               ?: strcmp(list[a->function].module, list[b->function].module)
               ?: COMPARE(list[a->function].kind, list[b->function].kind);
}

void function_weights_rank(const struct functions *functions, function_weights *weights,
                           bool by_total, size_t limit) {
    struct ranking ranking = {functions, by_total};
    struct function_weight *rows = weights->items;
    if (limit == 0 || limit > weights->count)
        limit = weights->count;
    if (limit == 0)
        return;

    /* Top-k selection: gather the rows that beat the last known cut-off, and sort whenever twice
     * the limit have gathered: with a small limit, most rows cost one comparison. */
    size_t kept = 0;
    bool has_cut_off = false;
    for (size_t i = 0; i < weights->count; i++) {
        if (!has_cut_off || compare_weights(&rows[i], &rows[limit - 1], &ranking) < 0)
            rows[kept++] = rows[i];
        if (kept == 2 * limit || i + 1 == weights->count) {
            qsort_r(rows, kept, sizeof(*rows), compare_weights, &ranking);
            kept = limit;
            has_cut_off = true;
        }
    }
    weights->count = limit;
}

bool function_is_called(const char *name, enum frame_kind kind, const char *word) {
    size_t length = strlen(word);
    bool has_file = kind == FRAME_INTERPRETED || kind == FRAME_JIT;
    return strncmp(name, word, length) == 0 &&
           (!name[length] || (has_file && strncmp(name + length, " (", 2) == 0));
}
