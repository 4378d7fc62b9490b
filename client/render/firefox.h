/* Profiles in the Firefox Profiler's processed format. */
#pragma once

#include "client/query/answer.h"

/* Write each thread with its samples, and its waits as markers. The answer has DETAIL_TRACKS,
 * DETAIL_STACKS and DETAIL_WAKERS, and its profile gains strings. The caller checks the stream for
 * errors. */
void firefox_write(const struct answer *answer, const char *title, FILE *out);
