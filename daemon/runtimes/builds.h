/* The builds of runtimes that have been met, by the numbers that the BPF programs know them by.
 * There are as many numbers as the file map has entries. Once all are taken, those of builds that
 * no file holds any more are used again. */
#pragma once

#include "runtimes/runtime.h"

struct known_build {
    struct runtime_build build;
    struct runtime_report report; /* the build's or, if that is pending, its latest process's */
    char *path;                   /* of the first file that held it */
    uint64_t processes;           /* seen to run it */
    uint32_t files;               /* that hold it now */
};

/* All zeroes is none. */
struct builds {
    struct known_build by_number[RUNTIME_BUILDS_MAX]; /* untouched pages take no memory */
    uint32_t last;                                    /* the highest number */
    uint32_t newest;                                  /* the number that was given last */
    uint64_t refused;                                 /* builds that found no number */
};

void builds_clear(struct builds *builds);

/* The symbols by which runtimes are recognised, for images_options.symbols. Never freed. */
const char *const *builds_symbols(void);

/* The number of a build, held for the file at `path`; 0 if all are held for others. */
uint32_t builds_hold(struct builds *builds, const struct runtime_build *build, const char *path);
/* The same for the build in a ready image; also 0 if it has none. */
uint32_t builds_recognise(struct builds *builds, struct image *image);
/* Takes 0. */
void builds_release(struct builds *builds, uint32_t number);

/* NULL if none has it. */
const struct runtime *runtime_of_walker(enum walker walker);

/* NULL for 0. */
static inline const struct runtime *builds_runtime(const struct builds *builds, uint32_t number) {
    return number <= builds->last ? builds->by_number[number].build.runtime : NULL;
}
