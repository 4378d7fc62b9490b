/* What the files that name a window share. */
#pragma once

#include "naming/global_lock.h"
#include "naming/kernel_stack.h"
#include "naming/naming.h"
#include "naming/pauses.h"
#include "naming/reasons.h"
#include "naming/tries.h"
#include "naming/users.h"
#include "profile/times.h"

struct namer {
    struct namer_options options;
    struct kernel_symbols kernel;
    struct users users;
    /* What the last finished window left unfinished. */
    struct tries tries;
    collection_list collections;
    run_list runs;
};

/* The naming of one window. The tables remember the profile's index for each raw thread, stack and
 * frame, so that each is named once. */
struct naming {
    const struct raw_window *raw_window;
    struct namer *namer;
    struct profile *profile;
    struct table threads, processes, user_stacks, frames, kernel_frames, modules, whole_stacks;
    struct table reasons, targets, explained, traits, goroutine_verdicts;
    VECTOR(struct record_time) times; /* of one sample */
    sample_vector records;
    /* These are added last, since each depends on other records. */
    sample_vector retried_waits, paused_waits, global_lock_waits;
    collection_list collections;
    uint64_t remainder_ns[PART_COUNT];
};

static inline uint32_t add_string(struct naming *naming, const char *text) {
    return profile_add_string(naming->profile, text);
}

static inline uint32_t add_slice(struct naming *naming, struct text slice) {
    return profile_add_bytes(naming->profile, slice.at, slice.length);
}

static inline int64_t wall_clock_ns(const struct raw_window *raw, uint64_t monotonic_ns) {
    return MAX(raw->window.end_ns - (raw->end_monotonic_ns - (int64_t)monotonic_ns), 0);
}

/* stacks.c */

/* NULL if it was lost on its way here. */
const struct raw_stack *raw_stack(struct naming *naming, uint64_t hash);
uint32_t append_marker(struct naming *naming, uint32_t stack, const char *marker);
/* False if either part was lost. */
bool name_stack(struct naming *naming, const struct thread_stacks *stacks,
                enum kernel_stack_use use, uint32_t *ret);
/* Fill in a wait's waker and its stack, if they are known. */
void name_waker(struct naming *naming, const struct thread_stacks *waker, bool is_unanswered,
                struct sample *sample);

/* threads.c: each returns a thread of the profile. */

uint32_t name_thread(struct naming *naming, uint64_t hash);
uint32_t name_no_thread(struct naming *naming, const char *comm);
uint32_t name_sender(struct naming *naming, const struct sent_signal *signal);

/* goroutines.c */

void name_goroutines(struct naming *naming, const struct raw_goroutines *raw);

/* targets.c */

/* A string of the profile; 0 if the wait has no target that fits its reason. */
uint32_t name_target(struct naming *naming, const struct count_key *key, struct verdict verdict);
/* Where a process has too many targets for one reason, keep only those that stand out. */
void targets_limit(struct profile *profile);
