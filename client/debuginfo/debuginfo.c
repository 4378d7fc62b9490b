#include "client/debuginfo/debuginfo.h"

#include "client/debuginfo/build.h"

/* A frame to look up. */
struct wanted {
    uint32_t frame, module;
    uint64_t address;
};

struct replacement {
    uint32_t first, count;
};

struct replacements {
    struct replacement *of_frame;
    VECTOR(uint32_t) frames;
};

static int wanted_compare(const void *left, const void *right) {
    const struct wanted *a = left, *b = right;
    return COMPARE(a->module, b->module) ?: COMPARE(a->address, b->address);
}

/* The symbol table's name comes first, as in the daemon, so that a function has one name whether or
 * not its debug file was there for the recording. */
static void frame_name(struct profile *profile, struct frame *frame, const struct index *index,
                       const struct location *outermost) {
    const struct index_function *function =
        index->header ? index_function_at(index, frame->address) : NULL;
    const char *name = function ? index_function_name(index, function) : NULL;
    name = name ?: outermost ? outermost->function : "";
    if (*name) {
        frame->name = profile_add_string(profile, name);
        frame->nameless = false;
    }
}

static void frame_replace(struct profile *profile, struct replacements *replacements,
                          uint32_t number, const struct index *index, const struct location *chain,
                          size_t depth) {
    struct frame frame = profile->frames.items[number];
    if (frame.nameless)
        frame_name(profile, &frame, index, depth ? chain : NULL);
    size_t first = replacements->frames.count;
    for (size_t i = 0; i < depth; i++) {
        if (i > 0 && !*chain[i].function)
            continue;
        if (i > 0) {
            frame.name = profile_add_string(profile, chain[i].function);
            frame.kind = FRAME_INLINED;
            frame.nameless = false;
        }
        frame.file = profile_add_string(profile, chain[i].file);
        frame.line = chain[i].line;
        VECTOR_PUSH(&replacements->frames, profile_add_frame(profile, &frame));
    }
    if (!depth)
        VECTOR_PUSH(&replacements->frames, profile_add_frame(profile, &frame));
    replacements->of_frame[number] =
        (struct replacement){first, replacements->frames.count - first};
}

static void module_look_up(struct profile *profile, const struct search *search,
                           const struct wanted *wanted, size_t count,
                           struct replacements *replacements) {
    AUTO(build) *build = build_find(search, profile, wanted->module, false);
    if (!build)
        return;
    AUTO_FREE uint64_t *addresses = xcalloc(count, sizeof(*addresses));
    bool lacks_names = false;
    for (size_t i = 0; i < count; i++) {
        addresses[i] = wanted[i].address;
        lacks_names |= profile->frames.items[wanted[i].frame].nameless;
    }
    CLEANUP(index_unmap) struct index index = {0};
    if (lacks_names)
        build_index(build, &index);
    AUTO(inline_stacks) *inlined = NULL;
    build_chains(build, addresses, count, &inlined);

    for (size_t i = 0; i < count; i++) {
        size_t depth = inlined ? inlined->starts.items[i + 1] - inlined->starts.items[i] : 0;
        frame_replace(profile, replacements, wanted[i].frame, &index,
                      depth ? &inlined->locations.items[inlined->starts.items[i]] : NULL, depth);
    }
}

static void stacks_replace(struct profile *profile, const struct replacements *replacements) {
    size_t count = profile->stacks.count;
    AUTO_FREE uint32_t *replaced = xcalloc(count, sizeof(*replaced));
    for (size_t i = 1; i < count; i++) {
        struct stack old = profile->stacks.items[i];
        struct replacement replacement = replacements->of_frame[old.frame];
        uint32_t stack = replaced[old.parent];
        for (size_t j = 0; j < replacement.count; j++)
            stack = profile_add_stack(profile, stack,
                                      replacements->frames.items[replacement.first + j]);
        replaced[i] = replacement.count ? stack : profile_add_stack(profile, stack, old.frame);
    }
    VECTOR_FOREACH(sample, &profile->samples) {
        sample->stack = replaced[sample->stack];
        sample->waker_stack = replaced[sample->waker_stack];
    }
}

void debuginfo_add(struct profile *profile, const struct search *search, uint32_t module) {
    AUTO_VECTOR VECTOR(struct wanted) wanted = {0};
    for (size_t i = 1; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        if (frame->kind == FRAME_NATIVE && frame->address && !frame->file &&
            (module == MODULE_ANY || frame->module == module))
            VECTOR_PUSH(&wanted, (struct wanted){i, frame->module, frame->address});
    }
    VECTOR_SORT(&wanted, wanted_compare);

    AUTO_FREE struct replacement *of_frame = xcalloc(profile->frames.count, sizeof(*of_frame));
    struct replacements replacements = {.of_frame = of_frame};
    for (size_t first = 0, end = 0; first < wanted.count; first = end) {
        while (end < wanted.count && wanted.items[end].module == wanted.items[first].module)
            end++;
        module_look_up(profile, search, &wanted.items[first], end - first, &replacements);
    }
    if (replacements.frames.count)
        stacks_replace(profile, &replacements);
    free(replacements.frames.items);
}
