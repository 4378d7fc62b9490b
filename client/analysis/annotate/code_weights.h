/* The weight of one function, by source line and by address. */
#pragma once

#include "profile/profile.h"

/* A function in one module, whether inlined or not. */
struct function_match {
    uint32_t name; /* string */
    uint32_t module;
    uint32_t frame; /* one of its frames */
    uint64_t total;
};
typedef VECTOR(struct function_match) function_matches;

/* Append the functions with weight that have that name, or else that match it as a glob, from the
 * heaviest. `module` is NULL, a glob for a module's path or file name, or a build id's start. */
void function_matches_find(const struct profile *profile, const char *pattern, const char *module,
                           function_matches *ret);

/* Of one source line, or one instruction. */
struct code_weight {
    uint64_t address;    /* 0 for a line */
    uint32_t file, line; /* 0 if not known */
    uint64_t total;      /* a stack counts once, however often it passes here */
    uint64_t self;       /* without real calls; what is inlined here counts as self */
    uint32_t callee;     /* string: the heaviest function called or inlined here, or 0 */
};

struct code_weights {
    VECTOR(struct code_weight) list;
    uint64_t self; /* of the whole function */
};

enum code_unit {
    CODE_LINE,    /* sorted by file and line */
    CODE_ADDRESS, /* sorted by address */
};

struct code_weights code_weigh(const struct profile *profile, const struct function_match *match,
                               enum code_unit unit);
