/* What changed between two answers, and whether chance can explain it. */
#pragma once

#include "client/analysis/functions.h"
#include "client/query/answer.h"

enum {
    BEFORE,
    AFTER,
    SIDES
};

struct side {
    const struct answer *answer;
    struct functions *functions;
    /* What its weights are divided by: the seconds recorded, or for shares its total. */
    double exposure;
    double quantum; /* the weight of one independent observation */
};

struct comparison {
    struct side sides[SIDES];
    bool shares; /* a side has no duration */
};

/* Both answers must have some weight, or a duration. They are borrowed. */
struct comparison *comparison_new(const struct answer *before, const struct answer *after);
void comparison_free(struct comparison *comparison);
DEFINE_AUTO(comparison)

/* Whether the difference is inside sampling noise, for one of `trials` things compared. */
bool comparison_is_noise(const struct comparison *comparison, const uint64_t weights[SIDES],
                         size_t trials);

struct change {
    /* One of: a function in a process; a group of --by; a stack. */
    const char *process;
    const struct function *function;
    char *group;
    const struct sample *sample; /* with that stack, on `side` */
    int side;

    uint64_t weights[SIDES];
    double rates[SIDES]; /* weights over the side's exposure */
    bool noise;
};

/* Sorted: what grew most comes first, and what shrank most comes last. */
typedef VECTOR(struct change) changes;
void changes_clear(changes *list);

changes compare_functions(const struct comparison *comparison, bool by_total);
/* Changes too thinly spread over callees for `by_self` to have them: the innermost functions whose
 * total changed by more than noise. */
changes compare_spread(const struct comparison *comparison, const changes *by_self);
changes compare_groups(const struct comparison *comparison, const struct grouping *by);
/* Only the stacks that one side lacks, and that are not noise. */
changes compare_stacks(const struct comparison *comparison);

/* Folded text with two counts, the first scaled to the second's exposure. Returns 0 or -errno. */
int comparison_print_folded(const struct comparison *comparison, const struct grouping *by);
