/* Has the goroutines of each Go process read about once a second, within a budget. What a reading
 * finds counts for the time until the next. Times are on CLOCK_MONOTONIC. */
#pragma once

#include "naming/dictionary.h"
#include "naming/raw_window.h"
#include "runtimes/runtime.h"

struct goroutines;

struct goroutines_options {
    struct capture *capture;
    struct dictionary *dictionary;
    struct raw_window *const *open; /* where the recorder keeps the open window */
    /* Called with each stack that a reading has found, which it may replace. */
    void (*charge)(void *context, struct thread_stacks *stacks);
    void *context;
};

struct goroutines_status {
    uint64_t processes, readings, failed_readings;
    uint64_t cost_ns; /* CPU time, of the daemon and its child */
};

int goroutines_new(sd_event *event, const struct goroutines_options *options,
                   struct goroutines **ret);
void goroutines_free(struct goroutines *goroutines);

/* For any process that has a runtime. */
void goroutines_add_process(struct goroutines *goroutines, const struct process_event *event,
                            const struct runtime_build *build);
/* For any thread that a sweep has found. */
void goroutines_note_swept(struct goroutines *goroutines, const struct sweep_row *swept);

/* Add to a window the time that has not been credited yet: from then, or from `since_ns` if that is
 * not 0, until `now_ns`. Only what is added to the open window counts as credited. */
void goroutines_credit(struct goroutines *goroutines, struct raw_window *raw, int64_t since_ns,
                       int64_t now_ns);

struct goroutines_status goroutines_status(const struct goroutines *goroutines);
