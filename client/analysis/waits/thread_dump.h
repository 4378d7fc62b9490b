/* The result of `lookback stacks`: where each thread is at one time, with equal stacks grouped. */
#pragma once

#include "client/analysis/waits/deadlocks.h"
#include "client/analysis/waits/goroutine_dump.h"
#include "client/analysis/waits/targets.h"

struct thread_wait {
    uint64_t duration_us;
    bool at_least;           /* it began before the recording did */
    uint32_t target;         /* a string of the profile */
    const char *target_name; /* or NULL */
};

/* Threads of one process name that agree in stack, state, reason, lock and owner. */
struct thread_group {
    bool running, deadlocked;
    char state;                       /* as ps shows it, or '?' */
    const struct sample *longest;     /* has their reason, unless they are running */
    const char *syscall;              /* or NULL */
    thread_list threads;              /* from the one that has waited longest */
    VECTOR(struct thread_wait) waits; /* one for each thread */
    frame_list stack;
    target_list targets;       /* by their numbers of threads */
    uint32_t owner_tid;        /* of the mutex that they wait for, or 0 */
    struct named_thread owner; /* all zeroes if that thread is not in the recording */
};

struct thread_dump {
    struct arena arena;
    int64_t time_ns;
    size_t thread_count;
    deadlock_list deadlocks;
    VECTOR(struct thread_group)
    groups;                      /* the deadlocked first, the idle last, else the largest first */
    goroutine_groups goroutines; /* for the caller to add */
};

/* `everyone` has a sample for each thread at `time_ns`, and `selected` has those to show.
 * `selected` is borrowed. `recording_since_ns` is 0 if it is not known. */
struct thread_dump *thread_dump_new(const struct profile *everyone, const struct profile *selected,
                                    int64_t time_ns, int64_t recording_since_ns);
void thread_dump_free(struct thread_dump *dump);
DEFINE_AUTO(thread_dump)

/* Make such a profile of a store's last window: keep the waits that were going on at its end. */
void profile_keep_waits_at(struct profile *profile, int64_t end_ns);
