/* Follows a wait to its cause: who ended it, what that thread waited for, and so on. */
#pragma once

#include "client/analysis/waits/cause.h"
#include "client/analysis/waits/cpu_use.h"
#include "client/analysis/waits/ranking.h"

#define CHAIN_STEPS_MAX 3
#define OTHER_WAKERS_MAX 3

/* What a waker mostly did while it was waited for. */
struct chain_activity {
    uint64_t key;       /* excerpt_key() */
    enum reason reason; /* REASON_NONE if it was running */
    struct share share; /* of its time */
    struct typical_stack stack;
    target_list targets;
    const struct cpu_use *cpus; /* if it waited for one; else NULL */
};

/* One that the chain does not follow. */
struct other_waker {
    enum link link;
    double share;
    thread_list threads;
    struct typical_stack stack;
};

struct chain_step {
    enum link link;
    struct share share;    /* of the waiting time that has a waker or an owner */
    bool handed_on, peers; /* as in struct cause */
    bool deadlocked;
    thread_list threads;        /* empty for a timer, an interrupt or an unrecorded thread */
    struct typical_stack stack; /* from which they woke the waiters */
    const struct chain_activity *activity; /* NULL if it is not known */
    struct other_waker others[OTHER_WAKERS_MAX];
    size_t other_count;
};

struct chain {
    struct span followed;                     /* the part of the range that it rests on */
    struct chain_step steps[CHAIN_STEPS_MAX]; /* each explains the activity of the one before */
    size_t step_count;
    const struct cpu_use *cpus; /* in place of steps, for a wait for a CPU; else NULL */
    enum doubt doubt;           /* why it ends before a cause */
    size_t cause_of; /* the number, from 1, of an earlier wait whose chain has this wait; or 0 */
    /* Equal for chains that end in one cause; 0 if that is not known. A chain that ends in a wait,
     * even in the one that it starts from, has that wait's key. */
    uint64_t cause_key;
};

struct following {
    struct history *history;
    const struct table *deadlocked; /* a set of tids */
    struct arena *arena;
    bool without_stacks; /* the chain only has to show who is on it */
};

/* `waits` are of the history, and have one key. */
struct chain chain_follow(const struct following *following, const awaited_list *waits);

/* Nothing records who wakes a goroutine. But while a process has nothing else to do, one of its
 * threads polls for the answers that its goroutines await. Add to a chain of goroutines, which wait
 * for the network on that target or whose holder does, the steps from those polls. */
void chain_follow_poller(const struct following *following, uint32_t pid, const char *target,
                         struct chain *chain);

/* An array with a chain for each of the first `count` waits, which are the answer's. It reads all
 * threads from the answer's dataset. */
struct chain *chains_follow(const struct wait *waits, size_t count, const struct answer *answer,
                            const struct table *deadlocked, struct arena *arena);
