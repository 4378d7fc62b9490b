/* Notes on stderr: what an answer rests on, and what would make it better. */
#pragma once

#include "client/query/answer.h"

/* The range covered, gaps, losses and hints; if nothing was selected, what the source does have. */
void answer_describe(const struct answer *answer);

void describe_skipped_files(const struct coverage *coverage);
/* The range and its gaps, after `prefix`. */
void describe_coverage(const char *prefix, const struct coverage *coverage);
/* That the range asked for has no window, and what the source does hold. */
void describe_empty_range(const struct dataset *dataset);
/* That no stack has the function, and the names that are like it. */
void describe_missing_function(const struct profile *profile, const char *name);
/* All of answer_describe() but its advice on getting better stacks. */
void describe_basis(const struct answer *answer);
/* That some of the answer has no times, if it is then known less precisely than `wanted_ns`. */
void describe_precision(const struct answer *answer, int64_t wanted_ns);
/* For a list of stalls: the range, and what the list lacks. */
void describe_stalls(const struct answer *answer, size_t shown, size_t left_out, int64_t min_ns);
/* Likewise, for a list of events and for a chart of memory. */
void describe_events(const struct answer *answer, size_t shown, size_t left_out);
void describe_memory(const struct answer *answer);
/* That a table was cut short, if it was. */
void describe_limit(size_t shown, size_t count, const char *things);
