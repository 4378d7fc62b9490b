/* Turns each thread's running totals, from sweeps and from its exit, into a window's counters. */
#pragma once

#include "bpf/abi/sweep.h"
#include "naming/raw_window.h"

struct sleeping_thread {
    uint64_t thread; /* hash */
    uint32_t tid;
    struct resident_pages resident;
};

struct threads {
    struct table by_tid;
    struct table by_namespace_tid; /* of those in a pid namespace, to their tid */
    uint64_t sweeps;
    int64_t swept_ns; /* when the last whole sweep began, on CLOCK_MONOTONIC; 0 before the first */
    int64_t swept_before_ns; /* likewise, the one before it */
    bool sweeping;
    VECTOR(struct sleeping_thread) asleep; /* those whose sleep the last whole sweep credited */
    struct table woken;                    /* the tids that are known to have run since */
};

/* Remember the thread's ids, for threads_translate_tid(), without counting anything. */
struct known_thread *threads_identify(struct threads *threads, const struct sweep_row *row);
/* Add to the window what the thread has done since it was last noted. */
void threads_count_swept(const struct threads *threads, const struct sweep_row *row,
                         struct raw_window *raw);

/* Both of the above. The thread's totals become the baseline for its next count. */
void threads_note_swept(struct threads *threads, const struct sweep_row *row,
                        struct raw_window *raw);
void threads_note_exit(struct threads *threads, const struct thread_totals *totals,
                       struct raw_window *raw);

/* A SWEEP_COUNT leaves out the threads that have slept since the last whole sweep. Note each one
 * that it does report, and then add the blocked time of the others. */
void threads_note_woken(struct threads *threads, uint32_t tid);
void threads_count_asleep(const struct threads *threads, int64_t now_ns, struct raw_window *raw);

bool threads_have_swept(const struct threads *threads, const struct thread_totals *totals);
/* The hash of a thread that a sweep has found, or 0. */
uint64_t threads_hash_of(const struct threads *threads, uint32_t tid);

void threads_begin_sweep(struct threads *threads);
/* Forget the threads that have left the scope. */
void threads_end_sweep(struct threads *threads, int64_t began_ns);

/* The host's tid for the thread that `snapshoter_tid` knows as `namespace_tid`, or 0. */
uint32_t threads_translate_tid(const struct threads *threads, uint32_t snapshoter_tid,
                               uint32_t namespace_tid);

void threads_clear(struct threads *threads);
