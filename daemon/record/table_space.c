#include "record/table_space.h"

#include <string.h>

static uint64_t gap_start(const struct table_space *space, size_t index) {
    const struct table_tenant *before = index ? space->tenants.items[index - 1] : NULL;
    return before ? before->first_word + before->words : 0;
}

/* The index of the tenant before which the cheapest stretch of `words` begins. */
static size_t cheapest_gap(const struct table_space *space, uint64_t words, uint64_t *ret_cost) {
    struct table_tenant *const *tenants = space->tenants.items;
    size_t best = 0, past = 0;
    uint64_t best_cost = UINT64_MAX, cost = 0;
    for (size_t first = 0; first <= space->tenants.count; first++) {
        uint64_t end = gap_start(space, first) + words;
        if (end > space->capacity_words)
            break;
        /* Even an unused tenant costs something, so that an empty gap wins. */
        for (; past < space->tenants.count && tenants[past]->first_word < end; past++)
            cost += tenants[past]->uses + 1;
        if (cost < best_cost) {
            best_cost = cost;
            best = first;
        }
        if (cost == 0)
            break;
        cost -= tenants[first]->uses + 1;
    }
    *ret_cost = best_cost;
    return best;
}

bool table_space_place(struct table_space *space, struct table_tenant *tenant, uint64_t words,
                       uint64_t uses_limit, tenant_list *displaced) {
    uint64_t cost;
    size_t index = cheapest_gap(space, words, &cost);
    if (words > space->capacity_words || cost > uses_limit)
        return false;
    uint64_t start = gap_start(space, index);
    while (index < space->tenants.count &&
           space->tenants.items[index]->first_word < start + words) {
        struct table_tenant *leaving = space->tenants.items[index];
        table_space_release(space, leaving);
        VECTOR_PUSH(displaced, leaving);
    }

    tenant->first_word = start;
    tenant->words = words;
    space->used_words += words;
    VECTOR_PUSH(&space->tenants, tenant);
    struct table_tenant **place = &space->tenants.items[index];
    memmove(place + 1, place, (space->tenants.count - 1 - index) * sizeof(*place));
    *place = tenant;
    return true;
}

void table_space_release(struct table_space *space, struct table_tenant *tenant) {
    if (!tenant->words)
        return;
    size_t kept = 0;
    VECTOR_FOREACH(other, &space->tenants) {
        if (*other != tenant)
            space->tenants.items[kept++] = *other;
    }
    space->tenants.count = kept;
    space->used_words -= tenant->words;
    tenant->words = 0;
}
