/* Collects a file's functions. Each reader adds those that it knows, and overlaps are resolved
 * when they are written. */
#pragma once

#include "indexer/rows.h"

/* Of several names for one address, the lowest origin wins. */
enum origin {
    ORIGIN_RUNTIME, /* the name that the program itself would print */
    ORIGIN_EXPORTED,
    ORIGIN_LOCAL,
    ORIGIN_LABEL, /* a symbol without a size: `end` is only the end of its section */
    ORIGIN_STUB,  /* a PLT entry, under its target's name */
};

struct function {
    uint64_t start, end;
    const char *name; /* mangled; borrowed from a binary, which must outlive it */
    enum origin origin;
};

struct functions {
    VECTOR(struct function) all;
};

static inline void functions_add(struct functions *functions, struct function function) {
    if (function.start < function.end && function.end - function.start <= UINT32_MAX)
        VECTOR_PUSH(&functions->all, function);
}

/* Append struct index_function records and their demangled names; return how many. What has no
 * symbol is described by the region of `rows` that covers it. */
uint32_t functions_write(struct functions *functions, const struct rows *rows,
                         struct buffer *records, struct buffer *names);
