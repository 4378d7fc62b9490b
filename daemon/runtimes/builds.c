#include "runtimes/builds.h"

#include <string.h>

static const struct runtime *const runtimes[] = {&python_runtime, &java_runtime, &node_runtime};

void builds_clear(struct builds *builds) {
    for (uint32_t number = 1; number <= builds->last; number++)
        free(builds->by_number[number].path);
    VECTOR_FREE(&builds->symbols);
    *builds = (struct builds){0};
}

const char *const *builds_symbols(struct builds *builds) {
    if (builds->symbols.count)
        return builds->symbols.items;
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        for (const char *const *symbol = runtimes[i]->symbols; *symbol; symbol++)
            VECTOR_PUSH(&builds->symbols, *symbol);
    VECTOR_PUSH(&builds->symbols, NULL);
    return builds->symbols.items;
}

static bool builds_agree(const struct runtime_build *a, const struct runtime_build *b) {
    return a->runtime == b->runtime && a->problem == b->problem &&
           !strcmp(a->version, b->version) && !memcmp(&a->entry, &b->entry, sizeof(a->entry));
}

static uint32_t builds_add(struct builds *builds, const struct runtime_build *build,
                           const char *path) {
    for (uint32_t number = 1; number <= builds->last; number++)
        if (builds_agree(&builds->by_number[number].build, build))
            return number;
    if (builds->last + 1 == RUNTIME_BUILDS_MAX)
        return 0;
    builds->by_number[++builds->last] = (struct known_build){*build, xstrdup(path), 0};
    return builds->last;
}

uint32_t builds_recognise(struct builds *builds, const struct image *image) {
    for (size_t i = 0; i < LENGTH(runtimes); i++) {
        struct runtime_build build = {.runtime = runtimes[i]};
        if (runtimes[i]->recognise(image, &build))
            return builds_add(builds, &build, image_path(image));
    }
    return 0;
}
