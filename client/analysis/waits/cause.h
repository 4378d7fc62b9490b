/* One step from some waits to their cause: who ended them, and what it was doing meanwhile.
 *
 * The thread that ends most waits need not be the cause: in a lock convoy, each waiter wakes the
 * next. So all wakers are examined, and the one chosen is the one whose own work can account for
 * the time. That work is looked for in the functions that it was in when it woke the waiter. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/analysis/waits/history.h"
#include "profile/estimates.h"

/* What ended a wait. The first two are recorded threads. */
enum link {
    LINK_WAKER,
    LINK_OWNER, /* of a mutex, for a wait that has not ended */
    LINK_TIMER,
    LINK_INTERRUPT,
    LINK_OUTSIDE,
    LINK_COUNT,
};

/* What a waker did: one wait, or running, or waiting for a CPU. */
struct activity {
    uint64_t key; /* excerpt_key() */
    struct breakdown breakdown;
    sample_list samples;
    struct estimate estimate;
};

/* The wakers that have one process name and one excerpt; or the owner of a mutex. */
struct waker {
    enum link link;
    struct breakdown breakdown;         /* of the waiting time that it ended */
    struct estimate ended;              /* of the same time */
    struct table windows;               /* by thread_window_key(): a struct ended_waits */
    VECTOR(struct activity) activities; /* from the heaviest */
    uint64_t own_us; /* of the time that it has to account for, what it did not spend queued for the
                        lock */
};

struct share {
    double fraction;
    struct estimate whole; /* how many samples the fraction rests on */
};

struct cause {
    VECTOR(struct waker) wakers;
    struct waker *waker; /* the one chosen; NULL if no wait has a waker or an owner */
    struct share share;  /* of the waiting time that has a waker or an owner */
    bool handed_on; /* most other waits were ended by threads that had waited in the same place */
    bool peers;     /* the chosen waker is mostly such threads */
    const struct activity *activity; /* its main one; NULL if nothing is known of it */
    struct share activity_share;     /* of the chosen waker's time */
};

/* `followed` has the keys of these waits and of those that led to them, which cannot be their
 * cause. */
struct cause cause_find(struct history *history, const sample_list *waits,
                        const struct table *followed);
void cause_clear(struct cause *cause);
