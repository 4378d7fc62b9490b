/* A window's counts as the kernel gave them, not named yet. */
#pragma once

#include "base/table.h"
#include "bpf/abi/counts.h"
#include "bpf/abi/lifetime.h"
#include "profile/profile.h"

struct raw_sample {
    struct count_key key;
    /* For a wait in progress, its sleep_id(). The recorder fills in the user stack, the target and
     * the owner by it, just before naming. */
    uint64_t sleep;
    uint32_t owner_tid; /* of the mutex that such a wait is for, or 0 */
    bool unfinished;
    struct count_value value; /* its last_time is in the window's `times` */
};

struct raw_counters {
    uint64_t thread;                       /* hash */
    uint64_t values[THREAD_COUNTER_COUNT]; /* times in nanoseconds, despite their names */
    struct resident_pages resident;
};

struct raw_event {
    enum process_event_type type;
    uint64_t thread; /* hash */
    int64_t start_ns, end_ns;
    uint64_t processes;
    uint32_t status;
    struct sent_signal signal;
    bool has_sender;
};

/* One that ended in the window, before it had lived for LASTING_NS. */
struct brief_process {
    uint64_t thread; /* hash */
    int64_t started_ns, ended_ns;
    uint32_t ppid;
    uint32_t ancestor; /* pid */
    /* In a storm, it also stands for later ones of that ancestor. 0 if it ended in the window
     * before, and was still dying. */
    uint64_t count;
};

/* Goroutines that were parked in one place, for a stretch of time. */
struct raw_goroutines {
    struct thread_stacks stacks;
    uint64_t target; /* as in a count's key */
    uint64_t count;  /* an estimate */
    int64_t start_ns, end_ns;
    int64_t parked_ns; /* for how long they had been, at least, when they were last seen */
};

struct raw_window {
    struct window window; /* except `lost` and `stack_ends`, which naming fills in */
    int64_t end_monotonic_ns;
    int64_t drained_ns;           /* every file in its stacks had been announced by then */
    uint64_t short_lived_threads; /* that began and ended between two sweeps */
    bool wants_stalls;            /* of a snapshot */
    uint64_t lost[COUNT_KINDS];
    VECTOR(struct raw_sample) samples;
    VECTOR(struct count_time) times;
    VECTOR(struct raw_counters) counters;
    VECTOR(struct raw_event) events;
    VECTOR(struct raw_goroutines) goroutines;
    VECTOR(struct brief_process) briefs;
    struct table sample_numbers, counter_numbers; /* hash → index plus 1 */
    struct table brief_numbers;                   /* likewise, by pid */
    struct table event_notes;                     /* see record/events.c */
};

void raw_window_free(struct raw_window *raw);
DEFINE_AUTO(raw_window)

struct raw_window *raw_window_copy(const struct raw_window *raw);

/* The sample's last_time leads into `log`. */
void raw_window_add(struct raw_window *raw, const struct raw_sample *sample,
                    const struct count_time *log);

/* The thread's, to add to. Valid until the next call. */
struct raw_counters *raw_window_counters(struct raw_window *raw, uint64_t thread);

void raw_window_note_wait_level(struct raw_window *raw, unsigned level);
