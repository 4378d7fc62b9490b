/* What the recorder's own files share. */
#pragma once

#include "base/event.h"
#include "naming/naming.h"
#include "processes/prefetch.h"
#include "processes/sleepers.h"
#include "record/events.h"
#include "record/goroutines.h"
#include "record/host.h"
#include "record/leaks.h"
#include "record/recorder.h"
#include "record/threads.h"
#include "stalls/stalls.h"

struct recorder {
    struct recorder_options options;
    struct capture_sink sink;
    struct window_clock clock;

    struct mapped_files *files;
    struct prefetch prefetch;
    struct sleepers *sleepers;
    struct runtimes *runtimes;
    struct goroutines *goroutines;
    struct known_programs programs;
    struct containers containers;
    struct dictionary dictionary;
    struct namer *namer;
    struct stall_finder *stalls;

    struct threads threads;
    struct events events;
    struct leaks leaks;
    struct host_totals host;
    struct recorder_status status;
    bool drain_failed, sweep_failed; /* the last of each */

    struct raw_window *open;
    int64_t open_since_ns, open_until_ns; /* CLOCK_MONOTONIC, as are all times here */
    VECTOR(struct raw_window *) closed;   /* oldest first */
    struct shares *shares;
    struct raw_window *snapshots[SNAPSHOT_COUNT]; /* those that are wanted */
    VECTOR(struct sweep_row) reported;            /* by a snapshot's sweep */

    int64_t started_ns;
    uint64_t first_sequence; /* earlier windows are dropped */
    void (*stopped)(void *context);
    sd_event_source *ring;
    struct timer drain_timer, naming_timer;
};

static inline bool recorder_has_leaks(const struct recorder *recorder) {
    return recorder->options.parts & 1U << KIND_LEAK;
}

/* sink.c */

struct capture_sink sink_new(struct recorder *recorder);
/* Move the kernel's counts into the open window. */
void sink_drain(struct recorder *recorder);
/* Read the ring, and drain early if that shows the need. */
void sink_read_events(struct recorder *recorder);
/* A sample of where a swept thread is, and of its wait so far. Asks for a sleeper's user stack. */
struct raw_sample sink_sample_of_swept(struct recorder *recorder, const struct sweep_row *swept);
/* For any swept thread: has what its process runs looked up, if that is needed. */
void sink_note_program(struct recorder *recorder, const struct sweep_row *swept);
/* Add the time that the sweep has found the thread to have waited. */
void sink_add_wait(struct recorder *recorder, const struct sweep_row *swept,
                   struct raw_window *raw);

/* shorten.c */

enum stack_use {
    STACK_OF_SAMPLE,
    STACK_OF_WAIT,    /* the waiter's or the waker's */
    STACK_OF_SLEEPER, /* a wait in progress, of which a thread has only one */
};

/* Charge the stacks to their process's share. Over the share, the user stack is replaced by a
 * shorter one, and at worst the thread by one that stands for the whole process. */
void shorten_to_share(struct recorder *recorder, struct thread_stacks *stacks, enum stack_use use);

/* snapshot.c */

/* Drain now, and sweep as far as the parts need it. The caller sets the window's end, which is
 * `now_ns`. */
struct raw_window *snapshot_take(struct recorder *recorder, enum snapshot snapshot, unsigned parts,
                                 int64_t now_ns);
