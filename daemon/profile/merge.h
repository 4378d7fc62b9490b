/* The steps of profile_merge(), for those who hold their samples outside a profile. An entry of
 * the source is copied when a sample that is kept first names it. */
#pragma once

#include "profile/selection.h"

typedef VECTOR(uint32_t) index_map;

/* Set `into` and `selection`, and leave the rest zero. */
struct merge {
    struct profile *into;
    const struct selection *selection;

    const struct profile *from;
    /* By the source's index: the index in `into`, or 0 if it is not known yet. */
    index_map strings, modules, frames, stacks, threads, wakers;
    /* Bits for the regular expressions that match, by the source's stack and frame, and by name
     * in `into`, which lasts from one source to the next. */
    VECTOR(uint64_t) stack_matches, frame_matches, name_matches;
    index_map path;
};

void merge_clear(struct merge *merge);
#define AUTO_MERGE CLEANUP(merge_clear) struct merge

/* Turn to another source. Only its strings, modules, frames, stacks and threads are read. */
void merge_from(struct merge *merge, const struct profile *from);

/* Whether the source's stacks are needed at all. */
bool merge_needs_stacks(const struct merge *merge);

/* False if the selection refuses it. Otherwise it now names entries of `into`, its span aside. */
bool merge_sample(struct merge *merge, struct sample *sample);
bool merge_counters(struct merge *merge, struct thread_counters *counters);

/* A thread less what tells it from others of its service. */
static inline struct thread thread_service(struct thread thread) {
    thread.pid = thread.tid = thread.name = 0;
    return thread;
}

/* Whether a stretch of time is in a range. One with no length is in the range that it lies in. */
static inline bool time_overlaps(int64_t start_ns, int64_t end_ns, int64_t since_ns,
                                 int64_t until_ns) {
    return start_ns < until_ns && (end_ns > since_ns || start_ns >= since_ns);
}
