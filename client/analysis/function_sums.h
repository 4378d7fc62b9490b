/* A function's self and total add up across the sources of a merge. So these sums have the rows of
 * functions_weigh(), without one tree of all the sources' stacks. */
#pragma once

#include "client/analysis/functions.h"
#include "profile/selection.h"

/* All zeroes is a new one. */
struct function_sums {
    struct functions functions; /* has only the merged profile, and a list for the rows */
    function_weights rows;

    struct profile *into;
    /* For each process name, its rows by the hash of their function. One table for all would not
     * stay in the cache. */
    VECTOR(struct table) tables;
    struct table table_positions;
};

/* For the merge, which borrows the sums. They then borrow from its profile. */
struct stack_hooks function_sums_hooks(struct function_sums *sums);
void function_sums_clear(struct function_sums *sums);
#define AUTO_FUNCTION_SUMS CLEANUP(function_sums_clear) struct function_sums
