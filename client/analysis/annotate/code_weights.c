#include "client/analysis/annotate/code_weights.h"

#include <fnmatch.h>

#include "client/analysis/groups.h"
#include "profile/folded.h"

static bool module_matches(const struct profile *profile, uint32_t module, const char *pattern) {
    const char *path = profile_string(profile, profile->modules.items[module].path);
    const char *build_id = profile_string(profile, profile->modules.items[module].build_id);
    return !pattern || fnmatch(pattern, path, 0) == 0 || fnmatch(pattern, basename(path), 0) == 0 ||
           (strlen(pattern) >= 4 && strncmp(build_id, pattern, strlen(pattern)) == 0);
}

/* The name may also have its suffix, as in folded text. */
static bool name_matches(const struct profile *profile, const struct frame *frame,
                         const char *pattern, bool as_glob) {
    const char *name = profile_string(profile, frame->name);
    if (as_glob)
        return fnmatch(pattern, name, 0) == 0;
    if (function_is_called(name, frame->kind, pattern))
        return true;
    size_t length = strlen(name);
    return strncmp(pattern, name, length) == 0 &&
           strcmp(pattern + length, frame_suffix(frame->kind)) == 0;
}

static void matches_weigh(const struct profile *profile, const char *pattern, const char *module,
                          bool as_glob, function_matches *ret) {
    AUTO_FREE bool *matches = xcalloc(profile->frames.count, sizeof(bool));
    for (size_t i = 1; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        matches[i] = frame->kind != FRAME_MARKER &&
                     name_matches(profile, frame, pattern, as_glob) &&
                     module_matches(profile, frame->module, module);
    }

    AUTO_TABLE numbers = {0};
    AUTO_TABLE latest = {0}; /* the sample that each last counted */
    VECTOR_FOREACH(sample, &profile->samples)
        for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
            uint32_t number = profile->stacks.items[at].frame;
            const struct frame *frame = &profile->frames.items[number];
            uint64_t key = (uint64_t)frame->name << 32 | frame->module;
            if (!matches[number] || !sample->total || table_pointer(&latest, key) == sample)
                continue;
            table_insert(&latest, key)->pointer = (void *)sample;
            struct function_match fresh = {frame->name, frame->module, number, 0};
            VECTOR_FOR_KEY(ret, &numbers, key, fresh)->total += sample->total;
        }
}

static int match_compare(const void *left, const void *right) {
    const struct function_match *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->frame, b->frame);
}

void function_matches_find(const struct profile *profile, const char *pattern, const char *module,
                           function_matches *ret) {
    matches_weigh(profile, pattern, module, false, ret);
    if (!ret->count)
        matches_weigh(profile, pattern, module, true, ret);
    VECTOR_SORT(ret, match_compare);
}

struct weigher {
    const struct profile *profile;
    const struct function_match *match;
    enum code_unit unit;
    struct code_weights weights;
    struct table numbers;
    struct table latest; /* the sample that each line or address last counted */
    struct hottest_functions callees;
};

/* NULL if it has counted this sample already. */
static struct code_weight *code_count(struct weigher *weigher, const struct sample *sample,
                                      const struct frame *frame, uint32_t callee) {
    bool by_address = weigher->unit == CODE_ADDRESS;
    uint64_t key = by_address ? frame->address : (uint64_t)frame->file << 32 | frame->line;
    if (table_pointer(&weigher->latest, key) == sample)
        return NULL;
    table_insert(&weigher->latest, key)->pointer = (void *)sample;
    struct code_weight fresh = {by_address ? frame->address : 0, .file = frame->file,
                                .line = frame->line};
    struct code_weight *code =
        VECTOR_FOR_KEY(&weigher->weights.list, &weigher->numbers, key, fresh);
    hottest_add(&weigher->callees, code - weigher->weights.list.items, callee, sample->total);
    code->total += sample->total;
    return code;
}

static void sample_weigh(struct weigher *weigher, const struct sample *sample) {
    const struct profile *profile = weigher->profile;
    bool is_own = true; /* no real call lies below */
    uint32_t callee = 0;
    for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
        const struct frame *frame = profile_leaf(profile, at);
        if (frame->name == weigher->match->name && frame->module == weigher->match->module) {
            struct code_weight *code = code_count(weigher, sample, frame, callee);
            if (code && is_own) {
                code->self += sample->total;
                weigher->weights.self += sample->total;
            }
            is_own = false;
        }
        is_own &= frame->kind == FRAME_INLINED;
        callee = frame->name;
    }
}

static int code_compare(const void *left, const void *right) {
    const struct code_weight *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

struct code_weights code_weigh(const struct profile *profile, const struct function_match *match,
                               enum code_unit unit) {
    struct weigher weigher = {.profile = profile, .match = match, .unit = unit};
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample->total)
            sample_weigh(&weigher, sample);
    for (size_t i = 0; i < weigher.weights.list.count; i++)
        weigher.weights.list.items[i].callee = hottest_get(&weigher.callees, i).function;
    VECTOR_SORT(&weigher.weights.list, code_compare);
    table_clear(&weigher.numbers);
    table_clear(&weigher.latest);
    hottest_clear(&weigher.callees);
    return weigher.weights;
}
