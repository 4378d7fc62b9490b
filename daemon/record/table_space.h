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

typedef VECTOR(struct table_tenant *) tenant_list;

/* Give `tenant` a place of `words`, where the tenants that must leave for it are used least, and
 * add those to `displaced`. False if it could never fit, or unless their uses add up to less than
 * `uses_limit`. */
bool table_space_place(struct table_space *space, struct table_tenant *tenant, uint64_t words,
                       uint64_t uses_limit, tenant_list *displaced);

/* Does nothing for a tenant without a place. */
void table_space_release(struct table_space *space, struct table_tenant *tenant);
