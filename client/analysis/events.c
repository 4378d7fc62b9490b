#include "client/analysis/events.h"

#include "client/analysis/waits/history.h"

#define MENTIONED_MAX 5
#define LARGE_BURST 100
/* A burst goes on in the next window if it pauses for less. */
#define BURST_PAUSE_NS (2 * NS_PER_S)
#define BRIEF_NS NS_PER_S
/* A peer is one that woke the selection within this time of its event. */
#define PEER_MARGIN_NS NS_PER_MINUTE

enum rank {
    RANK_BRIEF, /* a brief process's failure, and a small burst */
    RANK_ROUTINE,
    RANK_RESTART, /* from here on, worth a mention also if nobody asked about the process */
    RANK_BURST,
    RANK_FAILURE,
    RANK_KILL,
    RANK_OOM,
};

static const char *copy_or_null(struct arena *arena, const struct profile *profile,
                                uint32_t string) {
    return string ? string_copy(arena, profile, string) : NULL;
}

static struct event_process process_of(struct arena *arena, const struct profile *profile,
                                       uint32_t index) {
    const struct thread *thread = &profile->threads.items[index];
    return (struct event_process){
        .named = named_thread_of(arena, profile, index),
        .ppid = thread->ppid,
        .parent = copy_or_null(arena, profile, thread->parent),
        .user = copy_or_null(arena, profile, thread->user),
        .container = copy_or_null(arena, profile, thread->container),
        .container_name = copy_or_null(arena, profile, thread->container_name),
        .pod = copy_or_null(arena, profile, thread->pod),
    };
}

static struct process_event event_of(struct arena *arena, const struct profile *profile,
                                     const struct sample *sample) {
    const struct label_set *labels = sample_labels(profile, sample);
    struct span span = sample_longest(sample);
    struct process_event event = {
        .type = labels->event,
        .time_ns = labels->event == PROCESS_BURST ? span.start_ns : span.end_ns,
        .duration_ns = span_length_ns(span),
        .process = process_of(arena, profile, sample->thread),
        .processes = sample->total,
        .status = labels->status,
        .signal = labels->signal,
        .program = program_key(profile, sample->thread),
    };
    if (sample->waker) {
        struct event_process sender = process_of(arena, profile, sample->waker);
        event.sender = arena_copy(arena, &sender, sizeof(sender));
    }
    return event;
}

static int earlier_first(const void *left, const void *right) {
    const struct process_event *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->process.named.pid, b->process.named.pid) ?: COMPARE(a->type, b->type);
}

static int weightier_first(const void *left, const void *right) {
    const struct process_event *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: earlier_first(b, a);
}

static int64_t event_end_ns(const struct process_event *event) {
    return event->time_ns + (event->type == PROCESS_BURST ? event->duration_ns : 0);
}

/* Each window has its own part of a burst. */
static void join_bursts(struct events *events) {
    AUTO_TABLE latest = {0};
    size_t kept = 0;
    VECTOR_FOREACH(event, &events->list) {
        uint32_t pid = event->process.named.pid;
        size_t number = event->type == PROCESS_BURST ? table_number(&latest, pid) : 0;
        struct process_event *before = number ? &events->list.items[number - 1] : NULL;
        if (before && event->time_ns - event_end_ns(before) < BURST_PAUSE_NS) {
            before->duration_ns = MAX(before->duration_ns, event_end_ns(event) - before->time_ns);
            before->processes += event->processes;
            continue;
        }
        events->list.items[kept++] = *event;
        if (event->type == PROCESS_BURST)
            table_insert(&latest, pid)->number = kept;
    }
    events->list.count = kept;
}

static enum rank rank_of(const struct process_event *event) {
    switch (event->type) {
    case PROCESS_OOM_KILLED:
        return RANK_OOM;
    case PROCESS_KILLED:
        return RANK_KILL;
    case PROCESS_BURST:
        return event->processes >= LARGE_BURST ? RANK_BURST : RANK_BRIEF;
    case PROCESS_EXITED:
        return event->duration_ns < BRIEF_NS    ? RANK_BRIEF
               : event->status || event->signal ? RANK_FAILURE
                                                : RANK_ROUTINE;
    default:
        return RANK_ROUTINE;
    }
}

/* The first start of a program after a bad end is a restart. That of a brief process says little.
 */
static void rank_events(struct events *events) {
    AUTO_TABLE starts = {0};
    AUTO_TABLE ended = {0};
    VECTOR_FOREACH(event, &events->list) {
        uint32_t pid = event->process.named.pid;
        event->rank = rank_of(event);
        if (event->type == PROCESS_STARTED) {
            event->rank = table_find(&ended, event->program) ? RANK_RESTART : RANK_ROUTINE;
            table_remove(&ended, event->program);
            table_insert(&starts, pid)->pointer = event;
        } else if (event->type != PROCESS_BURST) {
            struct process_event *start = table_pointer(&starts, pid);
            if (start && event->duration_ns < BRIEF_NS)
                start->rank = RANK_BRIEF;
            if (event->rank >= RANK_FAILURE)
                table_insert(&ended, event->program)->number = true;
        }
    }
}

/* Of all processes. An event is stored with the window in which it was noticed. */
static struct events events_read(const struct answer *answer, struct arena *arena) {
    struct events events = {0};
    if (!answer->timed)
        return events;
    struct query query = QUERY_WITH(&answer->query, .parts = PART_EVENTS,
                                    .drop_filters = FILTERS_ALL, .drop_debuginfo = true);
    AUTO(profile) *profile =
        dataset_read(answer->dataset, &query, dataset_sparse_range(answer->asked),
                     DETAIL_SPANS | DETAIL_TIMES | DETAIL_THREADS | DETAIL_WAKERS, NULL);
    VECTOR_FOREACH(sample, &profile->samples) {
        uint32_t type = sample_labels(profile, sample)->event;
        if (!sample->timed || !sample_time_is_sane(sample) || !type || type >= PROCESS_EVENT_END)
            continue;
        struct process_event event = event_of(arena, profile, sample);
        event.is_selected = selection_has_thread(&answer->query.filters, profile, sample->thread);
        if (time_overlaps(event.time_ns, event_end_ns(&event), answer->asked.start_ns,
                          answer->asked.end_ns))
            VECTOR_PUSH(&events.list, event);
    }
    arena_adopt(arena, events.list.items);
    VECTOR_SORT(&events.list, earlier_first);
    join_bursts(&events);
    rank_events(&events);
    return events;
}

static struct events keep_weightiest(struct events events, size_t limit) {
    if (!limit || events.list.count <= limit)
        return events;
    VECTOR_SORT(&events.list, weightier_first);
    events.left_out = events.list.count - limit;
    events.list.count = limit;
    VECTOR_SORT(&events.list, earlier_first);
    return events;
}

struct events events_find(const struct answer *answer, size_t limit, struct arena *arena) {
    struct events events = events_read(answer, arena);
    VECTOR_RETAIN(event, &events.list, event->is_selected);
    return keep_weightiest(events, limit);
}

struct table waker_pids(const struct profile *profile) {
    struct table pids = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample->waker)
            weights_add(&pids, profile->threads.items[sample->waker].pid, 1);
    return pids;
}

/* Only if another process has had a bad end, since it takes a query. */
static struct table peers_look_up(const struct answer *answer, const struct events *events) {
    struct span around = {INT64_MAX, INT64_MIN};
    VECTOR_FOREACH(event, &events->list)
        if (!event->is_selected && event->rank >= RANK_FAILURE)
            around = span_union(around, (struct span){event->time_ns - PEER_MARGIN_NS,
                                                      event->time_ns + PEER_MARGIN_NS});
    around = span_intersection(around, answer->asked);
    struct range range = {.since_ns = around.start_ns, .until_ns = around.end_ns};
    struct query query = QUERY_WITH(&answer->query, .range = &range, .parts = 1U << KIND_OFFCPU,
                                    .drop_filters = FILTERS_STACK, .drop_debuginfo = true);
    AUTO(answer) *waits = NULL;
    if (around.start_ns >= around.end_ns ||
        answer_load(&query, DETAIL_THREADS | DETAIL_WAKERS, &waits) < 0)
        return (struct table){0};
    return waker_pids(waits->profile);
}

struct events events_worth_mention(const struct answer *answer, const struct table *peers,
                                   struct arena *arena) {
    struct events events = events_read(answer, arena);
    AUTO_TABLE found = peers ? (struct table){0} : peers_look_up(answer, &events);
    AUTO_TABLE peer_programs = {0};
    VECTOR_FOREACH(event, &events.list) {
        bool is_peer = event->rank == RANK_RESTART
                           ? table_find(&peer_programs, event->program)
                           : table_find(peers ?: &found, event->process.named.pid);
        if (is_peer && event->rank >= RANK_FAILURE)
            table_insert(&peer_programs, event->program)->number = true;
        bool was_asked_for = event->is_selected && query_filters(&answer->query) & FILTERS_THREAD;
        event->is_selected = event->rank >= RANK_RESTART
                                 ? event->is_selected || is_peer
                                 : was_asked_for && event->rank == RANK_ROUTINE;
    }
    VECTOR_RETAIN(event, &events.list, event->is_selected);
    return keep_weightiest(events, MENTIONED_MAX);
}
