/* What the recorder's own files share. */
#pragma once

#include "base/event.h"
#include "naming/naming.h"
#include "record/host.h"
#include "record/recorder.h"
#include "record/threads.h"

struct recorder {
    struct recorder_options options;
    struct capture_sink sink;
    struct aging aging;
    struct knowledge knowledge;
    struct threads threads;
    struct host_totals host;
    struct recorder_status status;
    bool drain_failed, sweep_failed; /* the last of each */

    struct tally *open;
    int64_t open_since_ns, open_until_ns; /* CLOCK_MONOTONIC, as are all times here */
    VECTOR(struct tally *) closed;        /* oldest first */
    struct shares *shares;
    struct tally *views[VIEW_COUNT];   /* those that are wanted */
    VECTOR(struct sweep_row) reported; /* by a view's sweep */

    int64_t started_ns;
    void (*stopped)(void *context);
    sd_event_source *ring;
    struct timer drain_timer, naming_timer;
};

/* intake.c */

struct capture_sink intake_sink(struct recorder *recorder);
/* Move the kernel's counts into the open window. */
void intake_drain(struct recorder *recorder);
/* Read the ring, and drain early if that shows the need. */
void intake_read_events(struct recorder *recorder);
/* Where a thread is, and its wait so far. */
struct tally_row intake_row_of_swept(struct recorder *recorder, const struct sweep_row *swept);
/* Add the time that the sweep has found the thread to have waited. */
void intake_add_wait(struct recorder *recorder, const struct sweep_row *swept, struct tally *tally);

/* views.c */

/* A tally that is yet to be given its end. */
struct tally *view_take(struct recorder *recorder, enum recorder_view view);
