/* Where nothing else describes the code, the frame pointer is followed only if the code shows that
 * it keeps one. Otherwise rbp may still hold an outer frame's, and following it would skip a caller
 * without a trace. */
#pragma once

#include "indexer/functions.h"
#include "indexer/gaps.h"

/* Note the parts of `gaps` that keep a frame pointer. */
void frame_pointers_find(struct rows *rows, const struct gaps *gaps,
                         const struct functions *functions);
