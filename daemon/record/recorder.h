/* Records windows: drains the kernel, waits briefly for the names and stacks that are on their way,
 * and hands over each window as a profile. It runs on the event loop and never blocks. */
#pragma once

#include "processes/mapped_files.h"
#include "profile/profile.h"
#include "record/goroutines.h"
#include "record/interruptions.h"
#include "record/shares.h"
#include "record/snapshot.h"
#include "runtimes/runtimes.h"

struct recorder_options {
    struct capture *capture; /* outlives the recorder */
    unsigned frequency_hz;
    unsigned parts; /* to record */
    bool targets;
    const struct probe_options *probes; /* the capture's */
    int64_t window_ns;
    struct cache *cache;  /* outlives the recorder */
    uint64_t store_bytes; /* of which each process has a share */

    void *context;
    /* Once, when the threads that were asleep at the start have their stacks. */
    void (*ready)(void *context);
    /* Takes over the profile. Windows come in order. */
    void (*window)(void *context, struct profile *window);
    /* Borrows the profile. Every window before the snapshot's has been handed over. The profile is
     * NULL if the snapshot's own window has been, too. */
    void (*snapshot)(void *context, enum snapshot snapshot, const struct profile *profile);

    /* These are for `lookback record`, and may be NULL. A sweep has found a process; a process has
     * new code; a process has ended. */
    void (*process_found)(void *context, pid_t pid, const struct task_handle *task);
    void (*new_code)(void *context, const struct new_code_event *event);
    void (*process_ended)(void *context, pid_t pid);
};

struct recorder;

/* Logs why it fails. */
int recorder_start(sd_event *event, const struct recorder_options *options, struct recorder **ret);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(recorder)

/* Drain now, and call `snapshot` once names and stacks have come: within three seconds. At most one
 * of each kind may be pending. One of the window has only `parts`. */
void recorder_request_snapshot(struct recorder *recorder, enum snapshot snapshot, unsigned parts);

/* Drop what has been recorded, and begin a new window now. */
void recorder_begin_anew(struct recorder *recorder);

/* Take the kernel's events, and tell whether any file that they have announced is still without its
 * index or its unwind table. */
bool recorder_awaits_files(struct recorder *recorder);

/* End the open window, and call `stopped` once it has been handed over. If leaks are recorded, each
 * window is then handed over again, with those alone. */
void recorder_stop(struct recorder *recorder, void (*stopped)(void *context));

/* Sums are over the windows handed over. */
struct recorder_status {
    int64_t since_ns; /* CLOCK_MONOTONIC, when the first sweep was over */
    bool ready;
    bool failing;                                    /* the last drain or sweep did not work */
    uint64_t threshold_us;                           /* of the last window */
    uint64_t recorded[PART_COUNT], lost[PART_COUNT]; /* by kind */
    uint64_t stack_ends[STACK_END_COUNT];
    uint64_t records; /* drained so far */
    uint64_t readers_abandoned;
    uint64_t scan_requests;
    struct mapped_files_status files;
    struct runtimes_status runtimes;
    struct goroutines_status goroutines;
    struct over_shares over_shares;
    struct interruptions interruptions;
};

struct recorder_status recorder_status(const struct recorder *recorder);
