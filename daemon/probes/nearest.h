/* Finds the name that a misspelt one most likely means. */
#pragma once

#include "base/memory.h"

/* Start with only `wanted` set. */
struct nearest {
    const char *wanted;
    char *best; /* NULL while none is near enough */
    size_t distance;
};

/* A name also counts as its part after the last colon, so "sched_switch" finds its category. */
void nearest_consider(struct nearest *nearest, const char *name);
void nearest_clear(struct nearest *nearest);
#define AUTO_NEAREST CLEANUP(nearest_clear) struct nearest

/* Log that `event` is unknown for that reason, with the best name after `prefix`, or else with a
 * pointer to the list. Returns -EINVAL. */
int nearest_refuse(const struct nearest *nearest, const char *event, const char *reason,
                   const char *prefix);
