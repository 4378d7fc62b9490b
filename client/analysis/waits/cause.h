/* One step from some waits to their cause: who ended each, and what that thread did during it. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/analysis/waits/history.h"
#include "profile/estimates.h"

/* What ended a wait. The first three are recorded threads. */
enum link {
    LINK_WAKER,
    LINK_RUNNER, /* the likely holder of a global lock, for a wait that timed out */
    LINK_OWNER,  /* of a mutex, for a wait that has not ended */
    LINK_TIMER,
    LINK_INTERRUPT,
    LINK_OUTSIDE,
    LINK_LIKELY_HOLDER, /* see holder.h */
    LINK_COUNT,
};

/* Why a cause is not known. */
enum doubt {
    DOUBT_NONE,
    DOUBT_NO_WAKER,
    DOUBT_SHORT_WAITS, /* see FOLLOWED_WAIT_MIN_NS */
    DOUBT_NO_TIMES,    /* the data is coarse, or of a release that kept none */
    DOUBT_FEW_RECORDS, /* the records account for too little of the time */
    DOUBT_LONG_CHAIN,
    DOUBT_NO_HOLDER, /* of a lock that goroutines wait for */
    DOUBT_GOROUTINE, /* the waker was one, and was parked meanwhile */
    DOUBT_COUNT,
};

typedef VECTOR(struct holding {
    uint32_t tid;
    struct awaited part; /* for which it was awaited */
}) holding_list;

/* The wakers that have one program and one excerpt; or the owner of a mutex. */
struct waker {
    enum link link;
    struct breakdown breakdown; /* of the waiting time that it caused */
    holding_list holdings;
};

/* What a waker did: one wait, or running, or waiting for a CPU. */
struct activity {
    uint64_t key; /* excerpt_key() */
    struct breakdown breakdown;
    awaited_list parts; /* of running, only the first */
};

struct share {
    double fraction;
    struct estimate whole; /* how many samples the fraction rests on */
};

struct cause {
    VECTOR(struct waker) wakers; /* the one that counts, then the others from the heaviest */
    struct share share;          /* its part of the waiting time that has a waker or an owner */
    uint64_t woken_us;           /* that time */
    bool has_queue;              /* the waits are for something that threads hold in turn */
    bool handed_on; /* much of it ended when a thread ahead in the lock's queue let go */
    bool peers;     /* the first waker is mostly threads that are among the waiters */
    /* Of the first waker, from the heaviest; none if in doubt. */
    VECTOR(struct activity) activities;
    struct share activity_share; /* the first one's part of that time */
    enum doubt doubt;
};

/* `waits` are blocked, for one reason, and there is at least one. */
struct cause cause_find(struct history *history, const awaited_list *waits);
void cause_clear(struct cause *cause);
