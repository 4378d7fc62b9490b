/* The weight of one function, by source line and by address. */
#pragma once

#include "profile/profile.h"

/* A function in one module, whether inlined or not. */
struct subject {
    uint32_t name; /* string */
    uint32_t module;
    uint32_t frame; /* one of its frames */
    uint64_t total;
};
typedef VECTOR(struct subject) subjects;

/* Append the functions with weight that have that name, or else that match it as a glob, from the
 * heaviest. `module` is NULL, a glob for a module's path or file name, or a build id's start. */
void subjects_find(const struct profile *profile, const char *pattern, const char *module,
                   subjects *ret);

struct site {
    uint64_t address;    /* 0 for a line */
    uint32_t file, line; /* 0 if not known */
    uint64_t total;      /* a stack counts once, however often it passes here */
    uint64_t self;       /* less real calls; what is inlined here counts as its own */
    uint32_t callee;     /* string: the heaviest function called or inlined here, or 0 */
};

struct sites {
    VECTOR(struct site) list;
    uint64_t self; /* of the whole function */
};

enum site_unit {
    SITE_LINE,    /* sorted by file and line */
    SITE_ADDRESS, /* sorted by address */
};

struct sites sites_weigh(const struct profile *profile, const struct subject *subject,
                         enum site_unit unit);
