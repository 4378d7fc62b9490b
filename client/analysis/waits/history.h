/* A history is what every thread did during some minutes, window by window, indexed by thread. */
#pragma once

#include "client/analysis/waits/excerpt.h"

typedef VECTOR(const struct sample *) sample_list;

struct history {
    struct span range;
    struct profile *profile;
    struct excerpts excerpts;
    sample_list samples; /* by tid, then by span */
    struct table firsts; /* by tid: its first position in `samples`, from 1 */
};

/* Takes over the profile, which has DETAIL_SPANS,
 * DETAIL_THREADS and DETAIL_WAKERS for `range`. */
struct history history_of(struct profile *profile, struct span range);
void history_clear(struct history *history);

static inline const struct thread *history_thread(const struct history *history, uint32_t thread) {
    return &history->profile->threads.items[thread];
}

/* A thread's samples, in order of time. The list is borrowed. */
sample_list history_samples(const struct history *history, uint32_t tid);

/* The sample in which its wait ended, which has the waker: itself, or for the early part of a long
 * wait a later one. NULL if the end is not in the history. */
const struct sample *history_ending(const struct history *history, const struct sample *sample);

/* The part of its window that the sample can have been in, which is exact for a single wait. */
struct span history_extent(const struct history *history, const struct sample *sample);
