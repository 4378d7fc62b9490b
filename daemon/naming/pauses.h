/* A thread that is held at a safepoint, or at the heap's lock, does not know why. It is for a
 * garbage collection if another thread of its process is recorded in one meanwhile. */
#pragma once

#include "profile/times.h"

struct collection {
    uint32_t pid;
    struct span span;
};

typedef VECTOR(struct collection) collection_list;

/* Give REASON_GC to those of a window's such waits that overlap one of the collections. */
void pauses_explain(collection_list *collections, const struct profile *profile,
                    sample_vector *records);
/* Keep the last collection of each process, for a pause that goes on into the next window. */
void pauses_keep_latest(collection_list *collections, int64_t window_start_ns);
