#include "profile/defects.h"

#include "base/text.h"

#define MARKERS (DEFECT_TRUNCATED | DEFECT_OMITTED)

/* The files of PHP itself, such as "php-fpm8.2", whose stacks are told by PHP's own functions. */
static bool is_interpreter(const char *path) {
    const char *file = basename(path);
    return text_starts(text_of(file), "php") || text_starts(text_of(file), "libphp") ||
           strcmp(file, "opcache.so") == 0;
}

static uint32_t frame_defects(const struct profile *profile, const struct frame *frame) {
    const char *name = profile_string(profile, frame->name);
    uint32_t defects = 0;
    if (*name == '[')
        defects = strcmp(name, MARKER_TRUNCATED) == 0 ? DEFECT_TRUNCATED
                  : strcmp(name, MARKER_OMITTED) == 0 ? DEFECT_OMITTED
                                                      : 0;
    if (!frame->nameless || frame->kind != FRAME_NATIVE)
        return defects;
    const char *path = profile_string(profile, profile->modules.items[frame->module].path);
    return defects | (*path == '/' && !is_interpreter(path) ? frame->module << DEFECT_BITS : 0);
}

/* A builtin's frame names the native code that it runs. */
static void excuse_builtins(const struct profile *profile, uint32_t *defects) {
    AUTO_FREE bool *is_in_builtin = xcalloc_dense(profile->stacks.count, sizeof(bool));
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct frame *frame = profile_leaf(profile, i);
        is_in_builtin[i] = frame->kind == FRAME_INTERPRETED
                               ? frame_is_builtin(frame)
                               : is_in_builtin[profile->stacks.items[i].parent];
        defects[i] &= is_in_builtin[i] ? MARKERS : UINT32_MAX;
    }
}

uint32_t *profile_stack_defects(const struct profile *profile) {
    struct effect {
        uint32_t inherited; /* a mask for the defects of its callers */
        uint32_t own;
    };
    AUTO_FREE struct effect *effects = xreallocarray(NULL, profile->frames.count, sizeof(*effects));
    uint32_t any = 0;
    bool has_builtins = false;
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        effects[i] = (struct effect){frame->kind == FRAME_KERNEL ? UINT32_MAX : MARKERS,
                                     frame_defects(profile, frame)};
        any |= effects[i].own;
        has_builtins |= frame_is_builtin(frame);
    }
    const struct stack *stacks = profile->stacks.items;
    uint32_t *defects = xcalloc_dense(profile->stacks.count, sizeof(*defects));
    for (size_t i = 1; any && i < profile->stacks.count; i++) {
        struct effect effect = effects[stacks[i].frame];
        defects[i] = (defects[stacks[i].parent] & effect.inherited) | effect.own;
    }
    if (has_builtins)
        excuse_builtins(profile, defects);
    return defects;
}

static uint32_t append_marker(struct profile *profile, uint32_t stack, const char *name) {
    struct frame frame = {.name = profile_add_string(profile, name), .kind = FRAME_MARKER};
    return profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
}

uint32_t profile_add_defects(struct profile *profile, uint32_t markers, uint32_t nameless_module) {
    uint32_t stack = 0;
    if (markers & DEFECT_TRUNCATED)
        stack = append_marker(profile, stack, MARKER_TRUNCATED);
    if (markers & DEFECT_OMITTED)
        stack = append_marker(profile, stack, MARKER_OMITTED);
    if (!nameless_module)
        return stack;
    struct frame frame = {.module = nameless_module, .kind = FRAME_NATIVE, .nameless = true};
    frame.name = profile->modules.items[nameless_module].path;
    return profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
}
