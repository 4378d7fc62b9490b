/* The scheduler's counters by process, by thread or by another label, and the host's. */
#pragma once

#include "client/analysis/groups.h"
#include "client/query/answer.h"
#include "client/render/grid.h"

enum task_order {
    ORDER_CPU,
    ORDER_USER,
    ORDER_SYSTEM,
    ORDER_RUNNABLE,
    ORDER_BLOCKED,
    ORDER_SWITCHES,
    ORDER_MIGRATIONS,
    ORDER_FAULTS,
    ORDER_SELECTED, /* the weight of the selected samples */
    ORDER_COUNT,
};

/* Ends in NULL. */
extern const char *const task_order_names[ORDER_COUNT + 1];

struct task {
    const struct thread *thread; /* gives the labels: the entry that was there longest */
    uint64_t thread_us;          /* how long that was */
    uint32_t threads;
    uint64_t values[THREAD_COUNTER_COUNT];
    uint64_t selected;
    struct estimate estimate;       /* of that */
    const struct function *hottest; /* or NULL */
    uint64_t hottest_weight;
};

/* Borrows the answer, which has DETAIL_THREADS, DETAIL_STACKS and PART_COUNTERS. */
struct tasks {
    const struct answer *answer;
    enum label label;
    struct functions *functions;
    VECTOR(struct task) list;
};

/* `label` is one that a thread has. */
struct tasks *tasks_new(const struct answer *answer, const struct query *query, enum label label);
void tasks_free(struct tasks *tasks);
DEFINE_AUTO(tasks)

/* The order that suits the query's kind and source. */
enum task_order task_order_for(const struct query *query);
uint64_t task_measure(const struct task *task, enum task_order order);
void tasks_sort(struct tasks *tasks, enum task_order order);

/* The process's or the thread's name, or the label's value, which may be empty. */
const char *task_name(const struct tasks *tasks, const struct task *task);

struct host_text {
    char text[256];
};

/* One line on the whole host, abbreviated if it is wider than `width`; empty for an input. */
struct host_text answer_host_text(const struct answer *answer, int width);
struct grid *tasks_table(const struct tasks *tasks, const struct query *query);
struct json_object *tasks_json(const struct tasks *tasks, const struct query *query);
