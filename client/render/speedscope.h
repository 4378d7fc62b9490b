/* Profiles in speedscope's JSON format. */
#pragma once

#include "client/query/answer.h"
#include "profile/folded.h"

/* Write the answer's folded stacks: first their sums, and then, if it has times, each thread in
 * order of time. The caller checks the stream for errors. */
void speedscope_write(const struct answer *answer, const struct fold_options *options,
                      const char *title, FILE *out);
