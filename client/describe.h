/* The pieces of answer_describe(), for commands that need no profile. All write to stderr. */
#pragma once

#include "client/answer.h"

void describe_skipped_files(const struct coverage *coverage);
/* The range and its gaps, after `prefix`. */
void describe_coverage(const char *prefix, const struct coverage *coverage);
/* That the range asked for has no window, and what the source does hold. */
void describe_empty_range(const struct snapshot *snapshot);
