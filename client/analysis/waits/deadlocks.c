#include "client/analysis/waits/deadlocks.h"

/* The wait-for graph. Each thread has at most one edge, to the owner of its mutex. */
struct graph {
    struct excerpts excerpts;
    struct table waits;   /* by tid: the last sample in which it waited for a known owner */
    struct table visited; /* by tid: the tid whose walk came to it first */
};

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

/* When all of the cycle's threads were waiting. It is empty for threads that waited for each other
 * at different times. */
static struct span cycle_span(const struct graph *graph, const struct sample *first) {
    struct span common = sample_longest(first);
    for (const struct sample *wait = graph_next(graph, first); wait != first;
         wait = graph_next(graph, wait)) {
        common.start_ns = MAX(common.start_ns, sample_longest(wait).start_ns);
        common.end_ns = MIN(common.end_ns, sample_longest(wait).end_ns);
    }
    return common;
}

static void add_member(struct deadlock *deadlock, struct graph *graph, const struct sample *wait,
                       struct arena *arena) {
    AUTO_BREAKDOWN alone = {0};
    breakdown_add(&alone, wait->thread, wait->stack, 1);
    VECTOR_PUSH(&deadlock->threads, named_thread_of(arena, graph->excerpts.profile, wait->thread));
    VECTOR_PUSH(&deadlock->stacks,
                breakdown_heaviest_stack(&alone, &graph->excerpts, false, arena));
}

deadlock_list deadlocks_find(const struct profile *profile, int64_t end_ns,
                             const struct table *wanted, struct table *members,
                             struct arena *arena) {
    struct graph graph = {.excerpts.profile = profile};
    graph_fill(&graph);
    /* With equal weights, the walks start in order of tid. */
    AUTO_TABLE starts = {0};
    TABLE_FOREACH(entry, &graph.waits)
        weights_add(&starts, entry->key, entry->key && table_find(wanted, entry->key));
    AUTO_FREE struct table_entry *sorted = weights_sorted(&starts);

    deadlock_list deadlocks = {0};
    for (size_t i = 0; i < starts.count; i++) {
        const struct sample *first = graph_walk(&graph, sorted[i].key), *wait = first;
        struct span span = first ? cycle_span(&graph, first) : (struct span){0};
        if (span.end_ns <= span.start_ns)
            continue;
        struct deadlock deadlock = {span, .ongoing = wait_reaches(span.end_ns, end_ns)};
        struct span *kept_span = arena_copy(arena, &span, sizeof(span));
        do {
            add_member(&deadlock, &graph, wait, arena);
            table_insert(members, sample_tid(profile, wait))->pointer = kept_span;
        } while ((wait = graph_next(&graph, wait)) != first);
        arena_adopt(arena, deadlock.threads.items);
        arena_adopt(arena, deadlock.stacks.items);
        VECTOR_PUSH(&deadlocks, deadlock);
    }
    excerpts_clear(&graph.excerpts);
    table_clear(&graph.waits);
    table_clear(&graph.visited);
    arena_adopt(arena, deadlocks.items);
    return deadlocks;
}
