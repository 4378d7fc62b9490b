#include "profile/merge.h"

#include "profile/defects.h"

#include <string.h>
#include <sys/auxv.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

void stack_keys_clear(struct stack_keys *keys) {
    VECTOR_FREE(&keys->strings);
    VECTOR_FREE(&keys->modules);
    VECTOR_FREE(&keys->frames);
    VECTOR_FREE(&keys->stacks);
    free(MOVE(keys->defects));
}

/* A bijection in either argument, so that it adds no collisions. */
static uint64_t combine(uint64_t key, uint64_t value) {
    key = (key ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

/* A process chooses its names, so it must not be able to tell which of them collide. */
static uint64_t secret_seed(void) {
    uint64_t seed;
    memcpy(&seed, (const void *)getauxval(AT_RANDOM), sizeof(seed));
    return seed;
}

uint64_t label_set_key(const struct profile *source, uint32_t labels) {
    uint64_t key = secret_seed();
    LABEL_FOREACH(value, info, &source->label_sets.items[labels]) {
        const char *text = info->is_number ? NULL : profile_string(source, *value);
        key = text ? XXH3_64bits_withSeed(text, strlen(text), key) : combine(key, *value);
    }
    return key;
}

static void hash_strings(struct stack_keys *keys, const struct profile *source) {
    uint64_t seed = secret_seed();
    uint64_t *strings = VECTOR_RESIZE(&keys->strings, source->strings.count);
    for (size_t i = 0; i < source->strings.count; i++) {
        const char *text = source->strings.items[i];
        strings[i] = XXH3_64bits_withSeed(text, strlen(text), seed);
    }
}

static void hash_stacks(struct stack_keys *keys, const struct profile *source, unsigned detail) {
    const uint64_t *strings = keys->strings.items;
    uint64_t *modules = VECTOR_RESIZE(&keys->modules, source->modules.count);
    for (size_t i = 0; i < source->modules.count; i++) {
        const struct module *module = &source->modules.items[i];
        modules[i] = combine(combine(0, strings[module->path]), strings[module->build_id]);
    }
    uint64_t *frames = VECTOR_RESIZE(&keys->frames, source->frames.count);
    for (size_t i = 0; i < source->frames.count; i++) {
        const struct frame *frame = &source->frames.items[i];
        uint64_t key = combine(strings[frame->name], frame->kind << 1 | frame->nameless);
        key = combine(combine(key, modules[frame->module]), strings[frame->file]);
        frames[i] =
            detail & DETAIL_ADDRESSES ? combine(combine(key, frame->address), frame->line) : key;
    }
    uint64_t *stacks = VECTOR_RESIZE(&keys->stacks, source->stacks.count);
    stacks[0] = 0;
    for (size_t i = 1; i < source->stacks.count; i++) {
        const struct stack *stack = &source->stacks.items[i];
        stacks[i] = combine(stacks[stack->parent], frames[stack->frame]);
    }
}

void stack_keys_make(struct stack_keys *keys, const struct profile *source,
                     const struct selection *selection) {
    const struct stack_hooks *hooks = selection->hooks;
    bool copies = !hooks;
    for (uint32_t i = 0; !copies && hooks->keeps && i < source->threads.count; i++)
        copies = hooks->keeps(hooks->context, source, i);
    keys->stacks.count = 0;
    if (copies || hooks->visit)
        hash_strings(keys, source);
    if (copies)
        hash_stacks(keys, source, selection->detail);
    free(keys->defects);
    keys->defects = hooks ? profile_stack_defects(source) : NULL;
}
