#include "client/analysis/top.h"

const char *const task_order_names[ORDER_COUNT + 1] = {
    "cpu", "user", "system", "runnable", "blocked", "switches", "migrations", "faults", "selected",
};

#define BIT(counter) (1U << (counter))

/* The counters whose sum each order goes by. */
static const unsigned order_counters[ORDER_COUNT] = {
    [ORDER_CPU] = BIT(THREAD_USER_US) | BIT(THREAD_SYSTEM_US),
    [ORDER_USER] = BIT(THREAD_USER_US),
    [ORDER_SYSTEM] = BIT(THREAD_SYSTEM_US),
    [ORDER_RUNNABLE] = BIT(THREAD_RUNNABLE_US),
    [ORDER_BLOCKED] = BIT(THREAD_BLOCKED_US),
    [ORDER_SWITCHES] = BIT(THREAD_VOLUNTARY_SWITCHES) | BIT(THREAD_INVOLUNTARY_SWITCHES),
    [ORDER_MIGRATIONS] = BIT(THREAD_MIGRATIONS),
    [ORDER_FAULTS] = BIT(THREAD_MINOR_FAULTS) | BIT(THREAD_MAJOR_FAULTS),
};

uint64_t task_measure(const struct task *task, enum task_order order) {
    uint64_t sum = order == ORDER_SELECTED ? task->selected : 0;
    for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
        sum += order_counters[order] & BIT(i) ? task->values[i] : 0;
    return sum;
}

static uint32_t name_string(const struct thread *thread, enum label label) {
    return label == LABEL_PID      ? thread->comm
           : label == LABEL_THREAD ? thread->name ?: thread->comm
                                   : thread->values[label];
}

const char *task_name(const struct tasks *tasks, const struct task *task) {
    return profile_string(tasks->answer->profile, name_string(task->thread, tasks->label));
}

struct builder {
    struct tasks *tasks;
    struct table by_key, seen_threads;
    uint32_t *of_thread; /* counted from 1 */
    struct leaders leaders;
};

static void builder_clear(struct builder *builder) {
    table_clear(&builder->by_key);
    table_clear(&builder->seen_threads);
    free(builder->of_thread);
    leaders_clear(&builder->leaders);
}

/* A process is its pid, also across an exec; where there is none, as in text, its name. */
static struct task *task_of(struct builder *builder, uint32_t index) {
    struct tasks *tasks = builder->tasks;
    if (!builder->of_thread[index]) {
        const struct thread *thread = &tasks->answer->profile->threads.items[index];
        uint32_t id = tasks->label == LABEL_PID      ? thread->pid
                      : tasks->label == LABEL_THREAD ? thread->tid
                                                     : 0;
        struct table_entry *entry = table_insert(
            &builder->by_key, id ? (uint64_t)id << 32 : name_string(thread, tasks->label));
        if (!entry->number) {
            VECTOR_PUSH(&tasks->list, (struct task){.thread = thread});
            entry->number = tasks->list.count;
        }
        builder->of_thread[index] = entry->number;
        uint64_t member = entry->number << 32 | thread->tid;
        tasks->list.items[entry->number - 1].threads +=
            table_insert(&builder->seen_threads, member)->number++ == 0;
    }
    return &tasks->list.items[builder->of_thread[index] - 1];
}

static void add_counters(struct builder *builder, const struct thread_counters *counters) {
    struct task *task = task_of(builder, counters->thread);
    for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
        task->values[i] += counters->values[i];
    uint64_t present_us = counters->values[THREAD_USER_US] + counters->values[THREAD_SYSTEM_US] +
                          counters->values[THREAD_RUNNABLE_US] +
                          counters->values[THREAD_BLOCKED_US];
    if (present_us > task->thread_us) {
        task->thread_us = present_us;
        task->thread = &builder->tasks->answer->profile->threads.items[counters->thread];
    }
}

static bool selects_stacks(const struct query *query) {
    return query_filters(query) & (FILTERS_SAMPLE | FILTERS_FRAME);
}

struct tasks *tasks_new(const struct answer *answer, const struct query *query, enum label label) {
    const struct profile *profile = answer->profile;
    struct tasks *tasks = NEW(struct tasks);
    *tasks = (struct tasks){answer, label, .functions = functions_new(profile)};

    CLEANUP(builder_clear) struct builder builder = {.tasks = tasks};
    builder.of_thread = xcalloc(profile->threads.count, sizeof(uint32_t));
    VECTOR_FOREACH(counters, &profile->counters)
        add_counters(&builder, counters);
    VECTOR_FOREACH(sample, &profile->samples) {
        struct task *task = task_of(&builder, sample->thread);
        task->selected += sample->total;
        estimate_add(&task->estimate, sample, sample->total);
        leaders_add(&builder.leaders, builder.of_thread[sample->thread] - 1,
                    functions_telling(tasks->functions, sample), sample->total);
    }

    /* Counters know no stacks, so a filter on those can only choose among the rows. */
    size_t kept = 0;
    for (size_t i = 0; i < tasks->list.count; i++) {
        struct task task = tasks->list.items[i];
        struct leader leader = leaders_get(&builder.leaders, i);
        task.hottest = leader.weight ? &tasks->functions->list.items[leader.function] : NULL;
        task.hottest_weight = leader.weight;
        if (task.selected || !selects_stacks(query))
            tasks->list.items[kept++] = task;
    }
    tasks->list.count = kept;
    return tasks;
}

void tasks_free(struct tasks *tasks) {
    if (!tasks)
        return;
    functions_free(tasks->functions);
    VECTOR_FREE(&tasks->list);
    free(tasks);
}

enum task_order task_order_for(const struct query *query) {
    if (query->source.inputs.count || query->filters.no_idle || selects_stacks(query))
        return ORDER_SELECTED;
    /* The scheduler's own count of the kind, where it has one. */
    return query->parts & 1U << KIND_CPU      ? ORDER_CPU
           : query->parts & 1U << KIND_OFFCPU ? ORDER_BLOCKED
           : query->parts & 1U << KIND_FAULTS ? ORDER_FAULTS
                                              : ORDER_SELECTED;
}

static int compare_tasks(const void *left, const void *right, void *order) {
    const struct task *a = left, *b = right;
    uint64_t measure_a = task_measure(a, *(enum task_order *)order);
    uint64_t measure_b = task_measure(b, *(enum task_order *)order);
    return COMPARE(measure_b, measure_a)
               ?: COMPARE(b->selected, a->selected) ?: COMPARE(a->thread->tid, b->thread->tid);
}

void tasks_sort(struct tasks *tasks, enum task_order order) {
    if (tasks->list.count)
        qsort_r(tasks->list.items, tasks->list.count, sizeof(struct task), compare_tasks, &order);
}
