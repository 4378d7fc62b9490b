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
    struct hottest hottest; /* set by groups_find_hottest() */
    struct estimate estimate;
    uint64_t longest_us;
};

struct groups {
    VECTOR(struct group) list;
    uint32_t *of_sample;
};

/* With an empty grouping, by the process's name. */
struct groups *groups_new(const struct profile *profile, const struct grouping *by);
void groups_free(struct groups *groups);
DEFINE_AUTO(groups)

/* `functions` are of the same profile. */
void groups_find_hottest(struct groups *groups, const struct functions *functions);

/* The groups' indexes, from the heaviest. The caller frees them. */
uint32_t *groups_rank(const struct groups *groups);
