/* Profiles made in memory, and answers from them, for the tests of analysis. */
#pragma once

#include "client/query/answer.h"

/* The recording's windows are this long, and window 0 starts at PROFILE_START_NS. */
#define PROFILE_WINDOW_NS (10 * NS_PER_S)
#define PROFILE_START_NS (1700000400 * NS_PER_S)
#define PROFILE_CPUS 2

struct who {
    const char *comm;
    uint32_t pid, tid; /* the pid is also the tid, unless that is given */
};

uint32_t add_thread(struct profile *profile, struct who who);
/* Stacks go from root to leaf, as in folded text; `name@/path` gives a frame a module. */
uint32_t add_stack(struct profile *profile, const char *folded);

/* One sample. */
struct row {
    struct who who;
    const char *stack;
    uint64_t ms;
    enum reason reason; /* REASON_NONE for running, which is sampled every 10 ms */
    uint32_t waits;     /* how many equal ones make up the time; 100 unless given */
    struct who waker;
    const char *waker_stack;
    uint32_t owner_tid;
    bool unfinished; /* it is one wait, which is still going on at the window's end */
    /* It is one wait, or a sample every 10 ms, from so long after the window's start. */
    bool timed;
    uint64_t start_ms;
};

#define AT_MS(ms) .timed = true, .start_ms = (ms)

/* Add the profile's next window, on a host that ran nothing else. */
void profile_add_rows(struct profile *profile, const struct row *rows, size_t count);
#define ADD_WINDOW(profile, ...)                                 \
    profile_add_rows(profile, (const struct row[]){__VA_ARGS__}, \
                     LENGTH(((const struct row[]){__VA_ARGS__})))

/* What the query selects of windows `first` to `last`. It copies the profile. */
struct answer *answer_of(const struct profile *profile, const struct query *query, unsigned detail,
                         int first, int last);
