/* A history is what every thread did during some time, indexed by thread. */
#pragma once

#include "client/analysis/waits/excerpt.h"

#define HISTORY_DETAIL \
    (DETAIL_SPANS | DETAIL_TIMES | DETAIL_THREADS | DETAIL_STACKS | DETAIL_WAKERS | DETAIL_TARGETS)

struct thread_history {
    uint32_t thread; /* its last entry in the profile */
    episode_list track;
    episode_list sums;   /* samples without a time, each of which lies somewhere in its span */
    episode_list rivals; /* those of its waits for a CPU, if the profile is of the stalls part */
};

struct history {
    struct span range;
    struct profile *profile;
    struct excerpts excerpts;
    struct table latest;  /* by tid: the number, from 1, of its last sample */
    uint32_t *earlier;    /* by sample: the number of its thread's sample before, or 0 */
    struct table threads; /* by tid: those that have been asked for */
    VECTOR(const struct sample *) lock_waits; /* the long ones that have ended, in that order */
};

/* A wait, or the part of one whose cause is sought. */
struct awaited {
    const struct episode *wait;
    struct span span;
    uint64_t weight_us;
};

typedef VECTOR(struct awaited) awaited_list;

static inline struct awaited awaited_whole(const struct episode *wait) {
    return (struct awaited){wait, wait->span, wait->weight_us};
}

/* Whether it is a stall for want of a CPU, which may stand for many waits with running between. */
static inline bool episode_is_stretch(const struct episode *episode) {
    return reason_is_runnable(episode->sample->reason) &&
           sample_labels(episode->profile, episode->sample)->role;
}

/* A damaged store can hold any time. Two lengths that end before this limit can be added. */
static inline bool sample_time_is_sane(const struct sample *sample) {
    return sample_longest(sample).end_ns < INT64_MAX / 2;
}

/* Takes over the profile, which has HISTORY_DETAIL for `range`. */
struct history history_of(struct profile *profile, struct span range);
void history_clear(struct history *history);

/* It lasts as long as the history. Its `thread` is 0 if the history has nothing of it. */
const struct thread_history *history_thread(struct history *history, uint32_t tid);

/* The episode of which a timed sample is the last part, or NULL. */
const struct episode *history_episode(struct history *history, const struct sample *sample);
