/* Chooses a window's events: the starts and ends of processes that last or that end badly, and
 * bursts of brief ones. Times are on CLOCK_MONOTONIC. */
#pragma once

#include "naming/dictionary.h"
#include "record/threads.h"

struct events {
    struct dictionary *dictionary;
    const struct threads *threads;
    /* The starts of the processes that had lasted by then have been dealt with. */
    int64_t announced_ns;
    hash_list young;    /* the main threads that the last whole sweep found, and that had not */
    struct table dying; /* by tid, brief processes of the open window whose counters are to come */
};

void events_note_end(struct events *events, const struct end_event *end, struct raw_window *raw);
/* The thread's last counters have come. */
void events_note_death(struct events *events, uint32_t tid);

/* For a thread that a sweep has found, once the window has its end. A whole
 * sweep, as at the end of a window, lies between the two calls below. */
void events_note_living(struct events *events, const struct sweep_row *row, bool is_whole_sweep,
                        struct raw_window *raw);
void events_begin_sweep(struct events *events);
void events_end_sweep(struct events *events, int64_t began_ns);

/* For a window or a copy of one, once it has its end: finds the ancestors of its brief processes,
 * adds their bursts, and takes PART_EVENTS from its parts if it has none. */
void events_end_window(struct events *events, struct raw_window *raw);

/* A process can end in one window and die in the next, which must know it to be brief too. */
void events_begin_window(struct events *events, const struct raw_window *before,
                         struct raw_window *raw);

void events_clear(struct events *events);
