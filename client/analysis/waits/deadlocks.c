#include "client/analysis/waits/deadlocks.h"

#include "base/units.h"

struct graph {
    struct excerpts excerpts;
    struct table waits;   /* by tid: the last sample in which it waited for a known owner */
    struct table visited; /* by tid: the tid whose walk came to it first */
};

static uint32_t sample_tid(const struct profile *profile, const struct sample *sample) {
    return profile->threads.items[sample->thread].tid;
}

static void graph_fill(struct graph *graph) {
    const struct profile *profile = graph->excerpts.profile;
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!sample_labels(profile, sample)->owner_tid || !sample->unfinished ||
            sample->reason != REASON_LOCK)
            continue;
        struct table_entry *entry = table_insert(&graph->waits, sample_tid(profile, sample));
        if (!entry->pointer ||
            sample_longest(sample).end_ns > sample_longest(entry->pointer).end_ns)
            entry->pointer = sample;
    }
}

static const struct sample *graph_next(const struct graph *graph, const struct sample *wait) {
    return table_pointer(&graph->waits, sample_labels(graph->excerpts.profile, wait)->owner_tid);
}

/* A wait on the cycle that the walk from `tid` runs into; NULL if there is none, or an earlier walk
 * has found it. */
static const struct sample *graph_walk(struct graph *graph, uint32_t tid) {
    for (const struct sample *wait = table_pointer(&graph->waits, tid); wait;
         wait = graph_next(graph, wait)) {
        struct table_entry *visitor =
            table_insert(&graph->visited, sample_tid(graph->excerpts.profile, wait));
        if (visitor->number)
            return visitor->number == tid ? wait : NULL;
        visitor->number = tid;
    }
    return NULL;
}

/* When all of the cycle's threads were waiting. Two that took turns have no such time. */
static struct span cycle_span(const struct graph *graph, const struct sample *first) {
    struct span common = sample_longest(first);
    for (const struct sample *wait = graph_next(graph, first); wait != first;
         wait = graph_next(graph, wait)) {
        common.start_ns = MAX(common.start_ns, sample_longest(wait).start_ns);
        common.end_ns = MIN(common.end_ns, sample_longest(wait).end_ns);
    }
    return common;
}

static void add_member(struct json_object *member, struct graph *graph, const struct sample *wait) {
    AUTO_CROWD alone = {0};
    crowd_add(&alone, wait->thread, wait->stack, 1);
    json_add_thread(member, graph->excerpts.profile, wait->thread);
    json_add_uint(member, "owner_tid", sample_labels(graph->excerpts.profile, wait)->owner_tid);
    json_add_place(member, &graph->excerpts, &alone, false);
}

static int lower_first(const void *left, const void *right) {
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

void json_add_deadlocks(struct json_object *root, const struct profile *profile, int64_t end_ns,
                        const struct table *wanted, struct table *members) {
    struct graph graph = {.excerpts.profile = profile};
    graph_fill(&graph);
    AUTO_VECTOR VECTOR(uint32_t) tids = {0};
    TABLE_FOREACH(entry, &graph.waits)
        if (entry->key && table_find(wanted, entry->key))
            VECTOR_PUSH(&tids, entry->key);
    VECTOR_SORT(&tids, lower_first);

    struct json_object *deadlocks = json_add_array(root, "deadlocks");
    VECTOR_FOREACH(tid, &tids) {
        const struct sample *first = graph_walk(&graph, *tid), *wait = first;
        struct span span = first ? cycle_span(&graph, first) : (struct span){0};
        if (span.end_ns <= span.start_ns)
            continue;
        struct json_object *deadlock = json_add_object(deadlocks, NULL);
        json_add_moment(deadlock, "since", span.start_ns);
        json_add_int(deadlock, "duration_us", (span.end_ns - span.start_ns) / NS_PER_US);
        json_add_bool(deadlock, "ongoing", wait_reaches(span.end_ns, end_ns));
        struct json_object *threads = json_add_array(deadlock, "threads");
        do {
            add_member(json_add_object(threads, NULL), &graph, wait);
            table_insert(members, sample_tid(profile, wait))->number = DEADLOCKED;
        } while ((wait = graph_next(&graph, wait)) != first);
    }
    excerpts_clear(&graph.excerpts);
    table_clear(&graph.waits);
    table_clear(&graph.visited);
}
