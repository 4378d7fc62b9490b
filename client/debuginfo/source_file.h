/* Finding and reading the source of a function. */
#pragma once

#include "base/buffer.h"
#include "client/debuginfo/search.h"

/* Read `path`, which is the source of `frame`, into an empty buffer. It is looked for in `folders`
 * first, and at debuginfod last. If it cannot be had, that is logged and the buffer stays empty. A
 * file that is newer than its binary, or than `recorded_ns` unless that is 0, gets a warning. */
void source_file_read(const struct search *search, const string_list *folders,
                      const struct profile *profile, const struct frame *frame, const char *path,
                      int64_t recorded_ns, struct buffer *ret);
