#include "client/analysis/annotate/code_weights.h"

#include <fnmatch.h>
#include <string.h>

#include "client/analysis/functions.h"
#include "client/analysis/groups.h"

static bool module_matches(const struct profile *profile, uint32_t module, const char *pattern) {
    const char *path = profile_string(profile, profile->modules.items[module].path);
    const char *build_id = profile_string(profile, profile->modules.items[module].build_id);
    return !pattern || fnmatch(pattern, path, 0) == 0 || fnmatch(pattern, basename(path), 0) == 0 ||
           (strlen(pattern) >= 4 && strncmp(build_id, pattern, strlen(pattern)) == 0);
}

/* People also write what they saw in folded text. */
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

static void subjects_weigh(const struct profile *profile, const char *pattern, const char *module,
                           bool as_glob, subjects *ret) {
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
            if (!table_find(&numbers, key)) {
                VECTOR_PUSH(ret, (struct subject){frame->name, frame->module, number, 0});
                table_insert(&numbers, key)->number = ret->count;
            }
            ret->items[table_number(&numbers, key) - 1].total += sample->total;
        }
}

static int subject_compare(const void *left, const void *right) {
    const struct subject *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->frame, b->frame);
}

void subjects_find(const struct profile *profile, const char *pattern, const char *module,
                   subjects *ret) {
    subjects_weigh(profile, pattern, module, false, ret);
    if (!ret->count)
        subjects_weigh(profile, pattern, module, true, ret);
    VECTOR_SORT(ret, subject_compare);
}

struct scales {
    const struct profile *profile;
    const struct subject *subject;
    enum site_unit unit;
    struct sites sites;
    struct table numbers;
    struct table latest; /* the sample that each site last counted */
    struct leaders callees;
};

/* NULL if it has counted this sample already. */
static struct site *site_count(struct scales *scales, const struct sample *sample,
                               const struct frame *frame, uint32_t callee) {
    bool by_address = scales->unit == SITE_ADDRESS;
    uint64_t key = by_address ? frame->address : (uint64_t)frame->file << 32 | frame->line;
    if (table_pointer(&scales->latest, key) == sample)
        return NULL;
    table_insert(&scales->latest, key)->pointer = (void *)sample;
    if (!table_find(&scales->numbers, key)) {
        VECTOR_PUSH(&scales->sites.list, (struct site){.address = by_address ? frame->address : 0,
                                                       .file = frame->file,
                                                       .line = frame->line});
        table_insert(&scales->numbers, key)->number = scales->sites.list.count;
    }
    uint32_t number = table_number(&scales->numbers, key) - 1;
    leaders_add(&scales->callees, number, callee, sample->total);
    scales->sites.list.items[number].total += sample->total;
    return &scales->sites.list.items[number];
}

static void sample_weigh(struct scales *scales, const struct sample *sample) {
    const struct profile *profile = scales->profile;
    bool is_own = true; /* no real call lies below */
    uint32_t callee = 0;
    for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[at].frame];
        if (frame->name == scales->subject->name && frame->module == scales->subject->module) {
            struct site *site = site_count(scales, sample, frame, callee);
            if (site && is_own) {
                site->self += sample->total;
                scales->sites.self += sample->total;
            }
            is_own = false;
        }
        is_own &= frame->kind == FRAME_INLINED;
        callee = frame->name;
    }
}

static int site_compare(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

struct sites sites_weigh(const struct profile *profile, const struct subject *subject,
                         enum site_unit unit) {
    struct scales scales = {.profile = profile, .subject = subject, .unit = unit};
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample->total)
            sample_weigh(&scales, sample);
    for (size_t i = 0; i < scales.sites.list.count; i++)
        scales.sites.list.items[i].callee = leaders_get(&scales.callees, i).function;
    VECTOR_SORT(&scales.sites.list, site_compare);
    table_clear(&scales.numbers);
    table_clear(&scales.latest);
    leaders_clear(&scales.callees);
    return scales.sites;
}
