/* Weight by the labels of --by, and the hottest function of each group. */
#pragma once

#include "client/analysis/functions.h"
#include "profile/estimates.h"

/* Finds the heaviest function of each of many owners, which are small numbers. */
struct hottest_functions {
    struct table weights;
    VECTOR(struct hottest {
        uint32_t function;
        uint64_t weight;
    }) of_owner;
};

void hottest_add(struct hottest_functions *hottest_of, uint32_t owner, uint32_t function,
                 uint64_t weight);
/* Zeroes for an owner without weight. */
struct hottest hottest_get(const struct hottest_functions *hottest_of, uint32_t owner);
void hottest_clear(struct hottest_functions *hottest_of);

struct group {
    char *labels[LABEL_COUNT]; /* in the grouping's order; without one, the process's name */
    char *name;                /* those, joined */
    uint32_t thread;           /* of one of its samples */
    uint64_t total;
    const struct function *hottest; /* these two are set by groups_find_hottest() */
    uint64_t hottest_weight;
    struct estimate estimate;
    uint64_t longest_us;
};

struct groups {
    VECTOR(struct group) list;
    uint32_t *of_sample;
    uint32_t *ranked; /* their indexes, from the heaviest */
};

/* With an empty grouping, by the process's name. */
struct groups *groups_new(const struct profile *profile, const struct grouping *by);
void groups_free(struct groups *groups);
DEFINE_AUTO(groups)

static inline const struct group *groups_at_rank(const struct groups *groups, size_t rank) {
    return &groups->list.items[groups->ranked[rank]];
}

/* `functions` are of the same profile. */
void groups_find_hottest(struct groups *groups, const struct functions *functions);
