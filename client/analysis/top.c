#include "client/analysis/top.h"

#include "client/analysis/ancestors.h"

const char *const top_order_names[ORDER_COUNT + 1] = {
    "cpu",        "user",   "system", "runnable", "blocked",  "switches",
    "migrations", "faults", "rss",    "growth",   "selected",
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

uint64_t top_row_measure(const struct top_row *row, enum top_order order) {
    /* Those that shrank come after those that stayed, and those not measured last. */
    if (order == ORDER_GROWTH)
        return row->resident.last.at_ns ? (UINT64_C(1) << 63) + resident_growth(&row->resident) : 0;
    uint64_t sum = order == ORDER_SELECTED ? row->selected
                   : order == ORDER_RSS    ? row->resident.last.bytes
                                           : 0;
    for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
        sum += order_counters[order] & BIT(i) ? row->values[i] : 0;
    return sum;
}

static uint32_t name_string(const struct thread *thread, enum label label) {
    return label == LABEL_PID || label == LABEL_COMM ? thread->program ?: thread->comm
           : label == LABEL_THREAD                   ? thread->name ?: thread->comm
                                                     : thread->values[label];
}

const char *top_row_name(const struct top *top, const struct top_row *row) {
    return profile_string(top->answer->profile, name_string(row->thread, top->label));
}

static uint32_t label_id(const struct thread *thread, enum label label) {
    return label == LABEL_PID      ? thread->pid
           : label == LABEL_THREAD ? thread->tid
           : label == LABEL_PARENT ? thread->ppid
                                   : 0;
}

/* A process is its pid, also across an exec; where there is none, as in text, its name. The threads
 * of a process that were merged have no tid. The key is the same in every profile. */
static uint64_t label_key(const struct profile *profile, const struct thread *thread,
                          enum label label) {
    return label_id(thread, label)
               ?: text_hash(profile_string(profile, name_string(thread, label)),
                            label == LABEL_THREAD ? thread->pid : 0);
}

static uint32_t ancestor_of(const struct top *top, uint32_t thread) {
    return top->ancestors ? top->ancestors[thread] : 0;
}

static uint64_t row_key(const struct top *top, uint32_t thread) {
    const struct profile *profile = top->answer->profile;
    return ancestor_of(top, thread)
               ?: label_key(profile, &profile->threads.items[thread], top->label);
}

struct builder {
    struct top *top;
    struct table by_key, seen_threads, seen_briefs;
    struct residents residents;
    uint32_t *of_thread; /* counted from 1 */
};

static void add_member(struct builder *builder, uint32_t index) {
    struct top *top = builder->top;
    const struct thread *thread = &top->answer->profile->threads.items[index];
    uint32_t ancestor = ancestor_of(top, index);
    struct top_row fresh = {thread, .id = ancestor ?: label_id(thread, top->label),
                            .is_of_briefs = ancestor};
    struct top_row *row = VECTOR_FOR_KEY(&top->rows, &builder->by_key, row_key(top, index), fresh);
    uint64_t number = builder->of_thread[index] = row - top->rows.items + 1;
    if (ancestor) {
        row->briefs += !table_insert(&builder->seen_briefs, number << 32 | thread->pid)->number++;
        return;
    }
    row->threads += !table_insert(&builder->seen_threads, number << 32 | thread->tid)->number++;
    if (row->is_of_briefs)
        row->thread = thread;
    row->is_of_briefs = false;
}

static struct top_row *row_of(struct builder *builder, uint32_t index) {
    if (!builder->of_thread[index])
        add_member(builder, index);
    return &builder->top->rows.items[builder->of_thread[index] - 1];
}

static void add_counters(struct builder *builder, const struct thread_counters *counters) {
    const struct profile *profile = builder->top->answer->profile;
    struct top_row *row = row_of(builder, counters->thread);
    for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
        row->values[i] += counters->values[i];
    if (ancestor_of(builder->top, counters->thread))
        return;
    residents_add(&builder->residents, builder->of_thread[counters->thread] - 1, profile, counters);
    uint64_t present_us = counters->values[THREAD_USER_US] + counters->values[THREAD_SYSTEM_US] +
                          counters->values[THREAD_RUNNABLE_US] +
                          counters->values[THREAD_BLOCKED_US];
    if (present_us > row->thread_us) {
        row->thread_us = present_us;
        row->thread = &profile->threads.items[counters->thread];
    }
}

/* Counters have no stacks, so a filter on stacks can only choose among the rows. */
static bool samples_choose_rows(const struct query *query) {
    return query_filters(query) & (FILTERS_SAMPLE | FILTERS_FRAME);
}

struct top *top_new(const struct answer *answer, enum label label) {
    const struct profile *profile = answer->profile;
    struct top *top = NEW(struct top);
    *top = (struct top){answer, label, .functions = functions_new(profile)};
    if (label == LABEL_PID && !answer->query.json && !answer->query.filters.lists[LABEL_PID].count)
        top->ancestors = ancestors_find(profile);

    AUTO_FREE uint32_t *of_thread = xcalloc(profile->threads.count, sizeof(*of_thread));
    struct builder builder = {top, .of_thread = of_thread};
    CLEANUP(hottest_clear) struct hottest_functions hottest_of = {0};
    VECTOR_FOREACH(counters, &profile->counters)
        add_counters(&builder, counters);
    VECTOR_FOREACH(sample, &profile->samples) {
        struct top_row *row = row_of(&builder, sample->thread);
        row->selected += sample->total;
        estimate_add(&row->estimate, sample, sample->total);
        hottest_add(&hottest_of, builder.of_thread[sample->thread] - 1,
                    functions_self(top->functions, sample), sample->total);
    }

    for (size_t i = 0; i < top->rows.count; i++)
        top->rows.items[i].hottest = hottest_get(&hottest_of, i);
    VECTOR_FOREACH(process, &builder.residents.list)
        resident_sum_add(&VECTOR_AT(&top->rows, process->owner)->resident, &process->range);
    if (samples_choose_rows(&answer->query))
        VECTOR_RETAIN(row, &top->rows, row->selected);
    table_clear(&builder.by_key);
    table_clear(&builder.seen_threads);
    table_clear(&builder.seen_briefs);
    residents_clear(&builder.residents);
    return top;
}

void top_free(struct top *top) {
    if (!top)
        return;
    functions_free(top->functions);
    free(top->ancestors);
    VECTOR_FREE(&top->rows);
    free(top);
}

enum top_order top_order_for(const struct query *query) {
    if (query->source.inputs.count || query_filters(query) & FILTERS_STACK)
        return ORDER_SELECTED;
    /* The scheduler's own count of the kind, where it has one. */
    return query->parts & 1U << KIND_CPU      ? ORDER_CPU
           : query->parts & 1U << KIND_OFFCPU ? ORDER_BLOCKED
           : query->parts & 1U << KIND_FAULTS ? ORDER_FAULTS
                                              : ORDER_SELECTED;
}

static int compare_rows(const void *left, const void *right, void *order) {
    const struct top_row *a = left, *b = right;
    uint64_t measure_a = top_row_measure(a, *(enum top_order *)order);
    uint64_t measure_b = top_row_measure(b, *(enum top_order *)order);
    return COMPARE(measure_b, measure_a)
               ?: COMPARE(b->selected, a->selected) ?: COMPARE(a->thread->tid, b->thread->tid);
}

void top_sort(struct top *top, enum top_order order) {
    top->order = order;
    if (top->rows.count)
        qsort_r(top->rows.items, top->rows.count, sizeof(struct top_row), compare_rows, &order);
}

/* The rows that are likely to come first. */
struct favorites {
    enum label label;
    struct table keys;
};

static bool is_favorite(const void *context, const struct profile *profile, uint32_t thread) {
    const struct favorites *favorites = context;
    return table_find(&favorites->keys,
                      label_key(profile, &profile->threads.items[thread], favorites->label));
}

/* Those that lead by the counters alone, and any that tie with the last; none if that is all. */
static void favorites_find(struct favorites *favorites, const struct answer *answer,
                           enum top_order order, size_t limit) {
    struct query query = QUERY_WITH(&answer->query, .parts = PART_COUNTERS, .drop_debuginfo = true);
    AUTO(profile) *counters =
        dataset_read(answer->dataset, &query, answer->asked, DETAIL_THREADS, NULL);
    struct answer of_counters = {query, .profile = counters};
    AUTO(top) *top = top_new(&of_counters, favorites->label);
    top_sort(top, order);
    uint64_t least =
        limit < top->rows.count ? top_row_measure(&top->rows.items[limit - 1], order) : 0;
    AUTO_TABLE rows = {0};
    VECTOR_FOREACH(row, &top->rows)
        if (least && top_row_measure(row, order) >= least)
            weights_add(&rows, row_key(top, row->thread - counters->threads.items), 1);
    for (size_t i = 0; rows.count && i < counters->threads.count; i++)
        if (table_find(&rows, row_key(top, i)))
            weights_add(&favorites->keys,
                        label_key(counters, &counters->threads.items[i], top->label), 1);
}

static struct top *read_sorted(struct answer *answer, const struct stack_hooks *hooks,
                               enum label label, enum top_order order) {
    answer_read(answer, hooks);
    struct top *top = top_new(answer, label);
    top_sort(top, order);
    return top;
}

static struct top *read_favorites(struct answer *answer, struct favorites *favorites,
                                  enum top_order order, size_t limit) {
    struct stack_hooks hooks = {favorites, .keeps = is_favorite};
    AUTO(top) *top = read_sorted(answer, &hooks, favorites->label, order);
    /* The counters alone may cover other windows, where the samples are kept by the minute. */
    for (size_t i = 0; i < MIN(limit, top->rows.count); i++)
        if (!table_find(&favorites->keys,
                        label_key(answer->profile, top->rows.items[i].thread, top->label)))
            return NULL;
    return MOVE(top);
}

struct top *top_read(struct answer *answer, enum label label, enum top_order order, size_t limit) {
    struct favorites favorites = {.label = label};
    if (limit && order != ORDER_SELECTED && !samples_choose_rows(&answer->query))
        favorites_find(&favorites, answer, order, limit);
    struct top *top =
        favorites.keys.count ? read_favorites(answer, &favorites, order, limit) : NULL;
    table_clear(&favorites.keys);
    return top ?: read_sorted(answer, NULL, label, order);
}
