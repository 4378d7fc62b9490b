/* The last few windows, indexed by thread. They show what is usual for a thread, and what its waker
 * did during a stall that began before the newest of them. */
#pragma once

#include "profile/merge.h"
#include "profile/track.h"

struct recent_window {
    struct profile *profile;
    size_t record_count; /* its samples, without the stalls part */
    struct table latest; /* by tid: the number, from 1, of its last sample */
    uint32_t *earlier;   /* by sample: the number of its thread's sample before, or 0 */
    struct table counters;
    uint8_t *stored; /* by sample: enum stored */

    /* Made at first use. */
    struct stack_keys keys;
    index_map running; /* the on-CPU samples, in order of time */
};

enum stored {
    STORED_AS_EVIDENCE = 1,
    STORED_AS_STALL,
};

/* What one thread did in those windows. */
struct recent_thread {
    uint32_t tid;
    uint64_t observed_us, run_us;
    uint64_t sleeps, preemptions;
    episode_list track;
};

struct recent {
    VECTOR(struct recent_window) windows; /* oldest first */
    struct table threads;                 /* by tid, those that have been asked for */
};

static inline bool recent_is_indexed(const struct profile *profile, const struct sample *sample) {
    return sample->timed && PARTS_WALL & 1U << sample->kind && sample_tid(profile, sample);
}

/* Takes over one ownership of the profile. */
void recent_add(struct recent *recent, struct profile *profile);
/* Forget the newest window, or those that are no longer needed. */
void recent_drop_newest(struct recent *recent);
void recent_expire(struct recent *recent);
void recent_clear(struct recent *recent);

static inline struct recent_window *recent_newest(const struct recent *recent) {
    return VECTOR_AT(&recent->windows, recent->windows.count - 1);
}

struct span recent_span(const struct recent *recent);

/* Without the track, which is far cheaper. */
struct recent_thread recent_counters(const struct recent *recent, uint32_t tid);
/* Valid until a window is added or dropped. */
const struct recent_thread *recent_thread(struct recent *recent, uint32_t tid);

struct recent_window *recent_window_of(const struct recent *recent, const struct profile *profile);

static inline uint8_t *recent_stored(const struct recent *recent, const struct episode *episode) {
    return &recent_window_of(recent, episode->profile)
                ->stored[episode->sample - episode->profile->samples.items];
}

/* By stack: a hash of its functions, which is the same in every window. */
const uint64_t *recent_stack_keys(const struct recent *recent, const struct profile *profile);

/* The window's on-CPU samples in a span. The list is borrowed. */
index_map recent_running_during(struct recent_window *window, struct span span);
