/* Records windows: drains the kernel, waits briefly for the names and stacks that are on their way,
 * and hands over each window as a profile. It runs on the event loop and never blocks. */
#pragma once

#include "processes/mapped_files.h"
#include "profile/profile.h"
#include "record/interruptions.h"
#include "record/shares.h"
#include "runtimes/functions.h"
#include "runtimes/instances.h"

enum recorder_view {
    VIEW_OPEN_WINDOW, /* the window so far, under the sequence number that it will have */
    VIEW_THREADS,     /* a sample for each thread: where it is now, and for how long */
    VIEW_COUNT,
};

struct recorder_options {
    struct capture *capture; /* outlives the recorder */
    unsigned frequency_hz;
    bool faults;
    int64_t window_ns;
    struct cache *cache;  /* outlives the recorder */
    uint64_t store_bytes; /* of which each process has a share */

    void *context;
    /* Once, when the threads that were asleep at the start have their stacks. */
    void (*ready)(void *context);
    /* Takes over the profile. Windows come in order. */
    void (*window)(void *context, struct profile *window);
    /* Borrows the profile. Every window before the view's has been handed over. The profile is NULL
     * if the view's own window has been, too. */
    void (*view)(void *context, enum recorder_view view, const struct profile *profile);
};

struct recorder;

/* Logs why it fails. */
int recorder_start(sd_event *event, const struct recorder_options *options, struct recorder **ret);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(recorder)

/* Drain now, and call `view` once names and stacks have come: within three seconds. One of each
 * sort at a time. */
void recorder_request_view(struct recorder *recorder, enum recorder_view view);

/* End the open window, and call `stopped` once it has been handed over. */
void recorder_stop(struct recorder *recorder, void (*stopped)(void *context));

/* Sums are over the windows handed over. */
struct recorder_status {
    int64_t since_ns; /* CLOCK_MONOTONIC, when the first sweep was over */
    bool ready;
    bool failing;                                    /* the last drain or sweep did not work */
    uint64_t threshold_us;                           /* of the last window */
    uint64_t recorded[PART_COUNT], lost[PART_COUNT]; /* by kind */
    uint64_t stack_ends[STACK_END_COUNT];
    uint64_t readers_abandoned;
    struct files_status files;
    const struct builds *builds; /* these two are borrowed from the recorder */
    const struct codes *codes;
    struct processes_status processes;
    struct over_shares over_shares;
    struct interruptions interruptions;
};

struct recorder_status recorder_status(const struct recorder *recorder);
