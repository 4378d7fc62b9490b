/* Who has which part of the array that holds the unwind tables. */
#pragma once

#include "base/vector.h"

struct table_tenant {
    uint64_t first_word, words; /* while it has a place */
    uint64_t uses;              /* kept up by the caller */
};

struct table_space {
    uint64_t capacity_words;
    uint64_t used_words;
    VECTOR(struct table_tenant *) tenants; /* by first_word */
};

/* Give `tenant` a place of `words`, where the tenants that must leave for it are used least.
 * `evict` is told of each after it has lost its place. False if it could never fit. */
bool table_space_place(struct table_space *space, struct table_tenant *tenant, uint64_t words,
                       void (*evict)(void *context, struct table_tenant *tenant), void *context);

/* Does nothing for a tenant without a place. */
void table_space_release(struct table_space *space, struct table_tenant *tenant);
