/* What the files of this folder share: the search of one window. docs/waits.md has its rules. */
#pragma once

#include "base/units.h"
#include "bpf/abi/counts.h"
#include "stalls/recent.h"

#define STALL_MIN_NS ((int64_t)LONG_WAIT_NS)
/* A stall is so many times as long as its thread's usual wait or run. */
#define UNUSUAL_TIMES 10
/* It takes so many like it to make a habit. */
#define HABIT_MIN 3
/* What is usual for a thread is not known from less of its time. */
#define HISTORY_MIN_NS NS_PER_S
/* A run is judged only once so much of what followed it is known. */
#define HINDSIGHT_NS (300 * NS_PER_MS)

enum stall_type {
    STALL_BLOCKED,
    STALL_QUEUED, /* a wait for a CPU, or a stretch of them */
    STALL_RUN,
};

struct stall {
    enum stall_type type;
    enum stall_role role; /* ROLE_EVIDENCE if it is one only once it has ended */
    uint32_t tid;
    struct span span;
    uint64_t weight_us;
    bool ongoing;
    /* The wait, the heaviest of the stretch, or a sample of the run. Valid during the search. */
    const struct episode *episode;
    size_t earlier; /* the position, from 1, of the one that was found before it in its thread */
};

typedef VECTOR(struct stall) stall_list;

struct search {
    struct recent *recent;
    struct span window;
    bool is_last;
    /* The stalls that were going on when the window before ended. One can outlast the recent
     * windows, which then no longer show that it is unusual. */
    const stall_list *open;
    const struct table *open_positions; /* by stall_key(), from 1 */
    stall_list found;
    struct table latest; /* by tid: the position, from 1, of its last in `found` */
};

static inline void search_add(struct search *search, struct stall stall) {
    struct table_entry *latest = table_insert(&search->latest, stall.tid);
    stall.earlier = latest->number;
    VECTOR_PUSH(&search->found, stall);
    latest->number = search->found.count;
}

static inline uint64_t stall_key(uint32_t tid, enum stall_type type) {
    return (uint64_t)type << 32 | tid;
}

/* The thread's open stall of that type if it goes on in this span, or NULL. */
static inline const struct stall *search_continued(const struct search *search, uint32_t tid,
                                                   enum stall_type type, struct span span) {
    size_t position = table_number(search->open_positions, stall_key(tid, type));
    const struct stall *open = position ? VECTOR_AT(search->open, position - 1) : NULL;
    return open && span_overlap_ns(open->span, span) > FOLLOWED_WAIT_MIN_NS ? open : NULL;
}

/* Whether something that ends then is still this search's to judge. */
static inline bool search_covers(const struct search *search, int64_t end_ns) {
    return end_ns > search->window.start_ns - HINDSIGHT_NS;
}

/* Whether so many like it, of all the thread's turns, or so much of its other time, are a habit. */
static inline bool is_habit(uint64_t count, uint64_t turns, uint64_t time_us, uint64_t other_us,
                            double most_share) {
    return (count >= HABIT_MIN && count * UNUSUAL_TIMES >= turns) ||
           (count && (double)time_us >= most_share * (double)other_us);
}

/* The thread's recent time outside a span. */
static inline uint64_t time_besides_us(const struct search *search,
                                       const struct recent_thread *thread, struct span span) {
    uint64_t own_us = span_overlap_ns(span, recent_span(search->recent)) / NS_PER_US;
    return thread->observed_us - MIN(own_us, thread->observed_us);
}

/* waits.c: these add to `found`. The second is for after all other stalls have been found. */
void search_blocked(struct search *search, uint32_t tid);
void search_held_up(struct search *search);

/* Whether the thread mostly waits in a poll, and has done so more than once. A pool's worker that
 * does is no loop: others take its place in the poll. */
bool thread_is_loop(const struct recent_thread *thread);

/* queued.c and runs.c */
void search_queued(struct search *search, uint32_t tid);
void search_runs(struct search *search, uint32_t tid);

/* evidence.c: the samples of the stalls part, which name entries of the newest window's profile.
 * Returns how many stalls had no room. */
size_t stalls_to_samples(struct search *search, sample_vector *into);
