/* What happened to processes: their starts and ends, and bursts of brief ones. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/query/answer.h"

struct event_process {
    struct named_thread named;
    uint32_t ppid;
    const char *parent, *user, *container, *container_name, *pod; /* or NULL */
};

struct process_event {
    enum process_event_type type;
    int64_t time_ns;
    int64_t duration_ns; /* of the process's life so far, or of the burst */
    struct event_process process;
    uint64_t processes; /* in a burst */
    uint32_t status;
    uint32_t signal;                    /* that killed it, or asked it to exit; or 0 */
    const struct event_process *sender; /* pid 0 is the kernel; NULL if it is not known */

    bool is_selected;
    uint64_t program; /* program_key() */
    unsigned rank;    /* how much it matters */
};

struct events {
    VECTOR(struct process_event) list; /* in order of time */
    size_t left_out;
};

/* The selection's events in the answer's range; with a limit, so many of those that matter most.
 * The answer's dataset has the events part. The result is in the arena. */
struct events events_find(const struct answer *answer, size_t limit, struct arena *arena);

/* The few that another view should mention: those of the selection, and the bad ends and restarts
 * of its peers. `peers` is a set of pids; if it is NULL, the selection's wakers are looked up. */
struct events events_worth_mention(const struct answer *answer, const struct table *peers,
                                   struct arena *arena);

/* The set of the pids of a profile's wakers. */
struct table waker_pids(const struct profile *profile);
