/* The interpreted functions that frames name by their id. The kernel describes each once; one that
 * goes unused is dropped, and the kernel told to describe it again. */
#pragma once

#include "naming/dictionary.h"
#include "runtimes/builds.h"

struct codes {
    struct capture *capture;
    const struct aging *aging;
    struct table by_id;
    size_t bytes;
    uint64_t dropped; /* for want of room */
};

void codes_add(struct codes *codes, const struct builds *builds, const struct code_event *event);

/* For an interpreted frame; NULL if it could not be read or kept. Borrowed until codes_expire(). */
const struct source_code *codes_find(struct codes *codes, uint64_t frame);

/* Likewise, whose it is. */
const struct runtime *codes_runtime(const struct codes *codes, uint64_t frame);

/* Call after each window has finished. */
void codes_expire(struct codes *codes);
void codes_clear(struct codes *codes);
