/* The weights of the functions in one source of a merge. */
#pragma once

#include "client/analysis/functions.h"
#include "profile/selection.h"

/* As functions_weigh(), for these weights in place of the profile's samples. It is faster, since it
 * need not give the rows in the order of their stacks. A process's rows are together. */
void functions_weigh_source(const struct functions *functions, const stack_weights *weights,
                            function_weights *ret);
