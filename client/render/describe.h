/* The pieces of answer_describe(), for commands that need no profile. All write to stderr. */
#pragma once

#include "client/query/answer.h"

void describe_skipped_files(const struct coverage *coverage);
/* The range and its gaps, after `prefix`. */
void describe_coverage(const char *prefix, const struct coverage *coverage);
/* That the range asked for has no window, and what the source does hold. */
void describe_empty_range(const struct snapshot *snapshot);
/* That no stack has the function, and the names that are like it. */
void describe_missing_function(const struct profile *profile, const char *name);
/* All of answer_describe() but its advice on getting better stacks. */
void describe_basis(const struct answer *answer, const struct query *query);
