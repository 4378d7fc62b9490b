#include "runtimes/builds.h"

#include <string.h>

static const struct runtime *const runtimes[] = {
    &python_runtime, &java_runtime, &node_runtime, &php_runtime, &ruby_runtime, &golang_runtime,
};

/* NULL past the last. Those with a walker come first, for a file that holds two. */
static const struct runtime *runtime_at(size_t index) {
    if (index < LENGTH(runtimes))
        return runtimes[index];
    index -= LENGTH(runtimes);
    return index < UNWALKED_RUNTIMES ? &unwalked_runtimes[index] : NULL;
}

void builds_clear(struct builds *builds) {
    for (uint32_t number = 1; number <= builds->last; number++)
        free(builds->by_number[number].path);
}

const char *const *builds_symbols(void) {
    static VECTOR(const char *) symbols;
    if (symbols.count)
        return symbols.items;
    for (size_t i = 0; runtime_at(i); i++)
        for (const char *const *symbol = runtime_at(i)->symbols; *symbol; symbol++)
            VECTOR_PUSH(&symbols, symbol == runtime_at(i)->symbols
                                      ? *symbol
                                      : xasprintf("%c%s", SYMBOL_DEPENDS, *symbol));
    VECTOR_PUSH(&symbols, NULL);
    return symbols.items;
}

static bool builds_agree(const struct runtime_build *a, const struct runtime_build *b) {
    return !memcmp(a, b, sizeof(*a));
}

/* Numbers are given out round-robin, so that a released one is reused as late as possible. */
static uint32_t builds_add(struct builds *builds, const struct runtime_build *build,
                           const char *path) {
    for (uint32_t tries = 1; tries < RUNTIME_BUILDS_MAX; tries++) {
        builds->newest = builds->newest % (RUNTIME_BUILDS_MAX - 1) + 1;
        struct known_build *known = &builds->by_number[builds->newest];
        if (known->files)
            continue;
        free(known->path);
        *known = (struct known_build){
            .build = *build, .report = build->report, .path = xstrdup(path), .files = 1};
        builds->last = MAX(builds->last, builds->newest);
        return builds->newest;
    }
    builds->refused++;
    return 0;
}

uint32_t builds_hold(struct builds *builds, const struct runtime_build *build, const char *path) {
    for (uint32_t number = 1; number <= builds->last; number++)
        if (builds_agree(&builds->by_number[number].build, build)) {
            builds->by_number[number].files++;
            return number;
        }
    return builds_add(builds, build, path);
}

void builds_release(struct builds *builds, uint32_t number) {
    if (number)
        builds->by_number[number].files--;
}

uint32_t builds_recognise(struct builds *builds, struct image *image) {
    for (size_t i = 0; runtime_at(i); i++) {
        if (!image_symbol(image, runtime_at(i)->symbols[0]))
            continue;
        struct runtime_build build = {.runtime = runtime_at(i)};
        build.runtime->describe_build(image, &build);
        return builds_hold(builds, &build, image_path(image));
    }
    return 0;
}

const struct runtime *runtime_of_walker(enum walker walker) {
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (runtimes[i]->walker == walker)
            return runtimes[i];
    return NULL;
}
