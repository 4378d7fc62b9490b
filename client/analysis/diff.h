/* What changed between two answers, and whether chance can explain it. */
#pragma once

#include <math.h>

#include "client/analysis/groups.h"
#include "client/query/answer.h"

enum {
    BEFORE,
    AFTER,
    SIDES
};

struct side {
    const struct answer *answer;
    struct functions *functions;
    struct groups *groups; /* with --by */
    /* What its weights are divided by: the seconds recorded, or for shares its total. */
    double exposure;
    double quantum; /* the weight of one independent observation */
};

struct change {
    /* One of: a function in a process; a group of --by; a stack. */
    const char *process;
    const struct function *function;
    const char *group;
    const struct sample *sample; /* with that stack, on `side` */
    int side;

    uint64_t weights[SIDES];
    double rates[SIDES]; /* weights over the side's exposure */
    bool noise;
};

/* Sorted: what grew most comes first, and what shrank most comes last. */
typedef VECTOR(struct change) changes;

static inline double change_size(const struct change *change) {
    return fabs(change->rates[AFTER] - change->rates[BEFORE]);
}

struct diff_options {
    bool by_total;
    bool with_noise; /* keep the differences inside sampling noise too */
    size_t limit;    /* keep the largest so many of each list; 0 for all */
};

struct comparison {
    struct side sides[SIDES];
    bool shares; /* a side has no duration */
    bool empty;  /* a side has no exposure, so there is nothing to compare */

    /* Set by comparison_find_changes(). */
    changes changed;      /* functions, or with --by its groups */
    size_t changed_count; /* before the limit */
    /* Changes too thinly spread over callees to show in any function's self weight: the innermost
     * functions whose total changed by more than noise. */
    changes spread;
    changes stacks; /* that one side lacks, and that are not noise */
};

/* The answers are borrowed. The functions below need a comparison that is not empty. */
struct comparison *comparison_new(const struct answer *before, const struct answer *after);
void comparison_free(struct comparison *comparison);
DEFINE_AUTO(comparison)

/* Whether the difference is inside sampling noise, for one of `trials` things compared. */
bool comparison_is_noise(const struct comparison *comparison, const uint64_t weights[SIDES],
                         size_t trials);

void comparison_find_changes(struct comparison *comparison, const struct diff_options *options);
