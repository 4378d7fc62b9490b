/* A track is what one thread did, in order of time, as far as records show it. */
#pragma once

#include "profile/times.h"

/* A sample of a running thread, or a wait with its parts from several windows joined. */
struct episode {
    struct span span;
    uint64_t weight_us; /* lies evenly over the span */
    const struct profile *profile;
    const struct sample *sample; /* of its last part, which has the waker */
    int64_t locked_out_until_ns; /* the latest end of a wait for a lock, up to this one */
};

/* Each window converts a wait's start to the wall clock by itself, so the results differ. */
#define SAME_START_NS 5000000

typedef VECTOR(struct episode) episode_list;

/* Add a timed sample of the thread. Then call track_finish(), once. */
void track_add(episode_list *track, const struct profile *profile, const struct sample *sample);
void track_finish(episode_list *track);

/* The episodes that may overlap a span. The list is borrowed. */
episode_list track_during(const episode_list *whole, struct span span);

/* The part of its weight that lies in a span. */
uint64_t episode_weight_in(const struct episode *episode, struct span span);

static inline bool reason_is_runnable(enum reason reason) {
    return reason == REASON_RUNQUEUE || reason == REASON_THROTTLED;
}

static inline bool sample_is_blocked(const struct sample *sample) {
    return sample->reason && !reason_is_runnable(sample->reason);
}

static inline uint32_t sample_tid(const struct profile *profile, const struct sample *sample) {
    return profile->threads.items[sample->thread].tid;
}

static inline const char *sample_comm(const struct profile *profile, const struct sample *sample) {
    return profile_string(profile, profile->threads.items[sample->thread].comm);
}

static inline bool sample_has_timed_out(const struct profile *profile,
                                        const struct sample *sample) {
    const struct thread *waker = &profile->threads.items[sample->waker];
    return !waker->pid && strcmp(profile_string(profile, waker->comm), WAKER_TIMER) == 0;
}

/* Who ended a wait or, if no thread did, who has its lock; 0 if that is no known thread. */
static inline uint32_t episode_awaited_tid(const struct episode *episode) {
    const struct profile *profile = episode->profile;
    return profile->threads.items[episode->sample->waker].tid
               ?: sample_labels(profile, episode->sample)->owner_tid;
}

/* Times are kept to a millisecond, so what happened during a shorter wait than this cannot be told
 * from what happened just before it. */
#define FOLLOWED_WAIT_MIN_NS 4000000

/* Whether it is a wait in poll(), select() or epoll_wait(), in any of their forms. */
static inline bool sample_is_in_poll(const struct profile *profile, const struct sample *sample) {
    const char *call = profile_string(profile, sample_labels(profile, sample)->syscall);
    return strstr(call, "poll") || strstr(call, "select");
}

/* Whether it waits for a child in a poll, as Node's execSync() does in a loop of its own. The
 * thread's usual loop then stands still. */
static inline bool sample_is_nested_loop(const struct profile *profile,
                                         const struct sample *sample) {
    return sample->reason == REASON_CHILD &&
           text_starts(text_of(profile_string(profile, sample_labels(profile, sample)->syscall)),
                       "epoll");
}
