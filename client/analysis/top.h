/* The scheduler's counters by process, by thread or by another label. */
#pragma once

#include "client/analysis/groups.h"
#include "client/analysis/resident.h"
#include "client/query/answer.h"

enum top_order {
    ORDER_CPU,
    ORDER_USER,
    ORDER_SYSTEM,
    ORDER_RUNNABLE,
    ORDER_BLOCKED,
    ORDER_SWITCHES,
    ORDER_MIGRATIONS,
    ORDER_FAULTS,
    ORDER_RSS,
    ORDER_GROWTH,
    ORDER_SELECTED, /* the weight of the selected samples */
    ORDER_COUNT,
};

/* Ends in NULL. */
extern const char *const top_order_names[ORDER_COUNT + 1];

struct top_row {
    const struct thread *thread; /* gives the labels: of its threads, the one with the most time */
    uint64_t thread_us;          /* that time */
    uint32_t threads;
    uint32_t id;       /* the pid, tid or parent's pid that it is of; or 0 */
    uint32_t briefs;   /* brief processes that count in it */
    bool is_of_briefs; /* their ancestor itself is not in the selection, and `thread` is of one */
    struct resident_sum resident;
    uint64_t values[THREAD_COUNTER_COUNT];
    uint64_t selected;        /* the weight of its selected samples */
    struct estimate estimate; /* of that */
    struct hottest hottest;   /* zeroes if nothing is selected */
};

/* Borrows the answer, which has DETAIL_THREADS, DETAIL_STACKS and PART_COUNTERS. */
struct top {
    const struct answer *answer;
    enum label label;
    enum top_order order;
    uint32_t *ancestors; /* from ancestors_find(), if brief processes count under those; or NULL */
    struct functions *functions;
    VECTOR(struct top_row) rows;
};

/* `label` is one that a thread has. By pid, a brief process counts in its ancestor's row, unless
 * the query is for JSON or for certain pids. */
struct top *top_new(const struct answer *answer, enum label label);
void top_free(struct top *top);
DEFINE_AUTO(top)

/* A brief process that has a row to itself goes by its own pid. */
static inline uint32_t top_row_id(const struct top_row *row) {
    return row->is_of_briefs && row->briefs == 1 ? row->thread->pid : row->id;
}

/* The order that suits the query's kind and source. */
enum top_order top_order_for(const struct query *query);
uint64_t top_row_measure(const struct top_row *row, enum top_order order);
void top_sort(struct top *top, enum top_order order);

/* Read an open answer, and sort its rows. Unless `limit` is 0, only so many are sure to have their
 * `hottest` and `estimate`, and the answer's stacks may lack all that those do not need. */
struct top *top_read(struct answer *answer, enum label label, enum top_order order, size_t limit);

/* The process's or the thread's name, or the label's value, which may be empty. That of a
 * container is its id. */
const char *top_row_name(const struct top *top, const struct top_row *row);
