/* The reader of each text format, for input_read() to choose from. */
#pragma once

#include "client/formats/input.h"
#include "client/formats/lines.h"

int folded_input_read(struct lines *lines, const struct input_options *options,
                      struct profile *profile);
int perf_script_read(struct lines *lines, uint64_t lines_before,
                     const struct input_options *options, struct profile *profile);

/* Whether a file that begins with this text comes from `perf script`, and if so how many lines come
 * before its first whole sample. */
bool perf_script_find_start(struct text text, uint64_t *ret_lines_before);

/* Refuse the line last read if a stack's depth, the file's weight so far or the profile, with
 * `pending` entries still to be added, is past its limit. */
int input_check_limits(const struct lines *lines, const struct profile *profile, size_t pending,
                       size_t depth, uint64_t weight);
