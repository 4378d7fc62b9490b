/* Who kept some threads waiting, and what it was doing meanwhile.
 *
 * The thread that ends most waits need not be the cause: in a convoy, each waiter wakes the next.
 * So every waker is a suspect, and the one chosen is the one whose own work can account for the
 * time. That work is looked for in the functions that it was still in when it woke the waiter. */
#pragma once

#include "client/analysis/waits/history.h"

enum link {
    LINK_WAKER,
    LINK_OWNER, /* of a mutex, for a wait that has not ended */
    LINK_TIMER,
    LINK_INTERRUPT,
    LINK_OUTSIDE,
    LINK_COUNT,
};

/* One wait, or running, or waiting for a CPU. */
struct activity {
    uint64_t key;
    struct crowd crowd;
    sample_list samples;
    struct estimate estimate;
};

/* The wakers of one process name in one place. */
struct suspect {
    enum link link;
    struct crowd crowd;    /* weighs by the time that it ended */
    struct estimate ended; /* that time */
    struct table moments;  /* by moment_key(): what a thread is to account for in a window */
    VECTOR(struct activity) activities;
    uint64_t own_us; /* of what it has to account for, the part that was not spent in line */
};

struct verdict {
    VECTOR(struct suspect) suspects;
    struct suspect *suspect; /* NULL if no wait has a waker or an owner */
    double share;            /* of the time that has one */
    bool handed_on; /* most of the rest was ended by threads that had waited for it themselves */
    bool peers;     /* the suspect is mostly such threads */
    const struct activity *activity; /* NULL if nothing is known of the suspect */
    double activity_share;
    struct estimate waits, work; /* what `share` and `activity_share` are shares of */
};

/* `followed` has the keys of these waits and of those that led to them, which explain nothing. */
struct verdict verdict_reach(struct scene *scene, const sample_list *waits,
                             const struct table *followed);
void verdict_clear(struct verdict *verdict);
