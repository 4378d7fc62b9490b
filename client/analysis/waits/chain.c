#include "client/analysis/waits/chain.h"

/* A history keeps every thread's windows apart, which is costly. So of a long range it has only
 * this much, up to a little past the end of the longest wait. */
#define HISTORY_NS (10 * NS_PER_MINUTE)
#define HISTORY_MARGIN_NS (2 * NS_PER_MINUTE)

struct chain_builder {
    struct history *history;
    const struct table *deadlocked;
    struct arena *arena;
    struct chain *chain;
    size_t number;         /* of its wait, from 1 */
    struct table followed; /* the keys of the waits on that chain */
    struct table seen;     /* by key: the lowest number of a wait that it is the cause of */
};

static uint64_t cpus_key(const struct cpu_use *use) {
    if (use->cgroup)
        return text_hash(use->cgroup, REASON_THROTTLED);
    return use->user_count ? text_hash(use->users[0].threads.items->comm, REASON_RUNQUEUE) : 0;
}

/* Of a waker that was running or runnable. */
static uint64_t busy_key(const struct chain_activity *activity, uint32_t tid) {
    if (activity->cpus)
        return cpus_key(activity->cpus);
    uint64_t key = tid;
    VECTOR_FOREACH(frame, &activity->stack.excerpt)
        key = text_hash(frame->text, key);
    return key;
}

static const struct chain_activity *activity_of(struct chain_builder *builder,
                                                const struct cause *cause) {
    const struct activity *activity = cause->activity;
    const struct sample *sample = activity->samples.items[0];
    struct chain_activity result = {sample->reason, .share = cause->activity_share};
    result.stack = breakdown_typical_stack(&activity->breakdown, &builder->history->excerpts,
                                           sample, builder->arena);
    if (reason_is_runnable(sample->reason))
        result.cpus = cpu_use_during(builder->history, &activity->samples, builder->arena);
    return arena_copy(builder->arena, &result, sizeof(result));
}

static void follow(struct chain_builder *builder, const sample_list *waits) {
    struct history *history = builder->history;
    CLEANUP(cause_clear) struct cause cause = cause_find(history, waits, &builder->followed);
    const struct waker *waker = cause.waker;
    if (!waker)
        return;
    uint32_t tid = history_thread(history, weights_heaviest(&waker->breakdown.threads))->tid;
    struct chain_step *step = &builder->chain->steps[builder->chain->step_count++];
    *step = (struct chain_step){
        .link = waker->link,
        .share = cause.share,
        .handed_on = cause.handed_on,
        .peers = cause.peers,
        .deadlocked = waker->link == LINK_OWNER && table_find(builder->deadlocked, tid),
        .stack =
            breakdown_heaviest_stack(&waker->breakdown, &history->excerpts, false, builder->arena),
    };
    if (waker->link <= LINK_OWNER)
        step->threads = breakdown_threads(&waker->breakdown, history->profile, builder->arena);
    if (!cause.activity || step->deadlocked)
        return;

    step->activity = activity_of(builder, &cause);
    weights_add(&builder->followed, cause.activity->key, 1);
    bool blocked = sample_is_blocked(cause.activity->samples.items[0]);
    builder->chain->cause_key = blocked ? cause.activity->key : busy_key(step->activity, tid);
    if (blocked && builder->chain->step_count == CHAIN_STEPS_MAX)
        return;
    struct table_entry *seen = table_insert(&builder->seen, cause.activity->key);
    seen->number = MIN(seen->number ?: SIZE_MAX, builder->number);
    if (blocked)
        follow(builder, &cause.activity->samples);
}

/* The wait's samples, which in the history have other indexes. */
static sample_list find_in_history(struct history *history, const struct wait *wait,
                                   const struct profile *selected) {
    sample_list found = {0};
    AUTO_TABLE tids = {0};
    TABLE_FOREACH(thread, &wait->breakdown.threads)
        weights_add(&tids, selected->threads.items[thread->key].tid, 1);
    TABLE_FOREACH(tid, &tids) {
        sample_list own = history_samples(history, tid->key);
        VECTOR_FOREACH(sample, &own)
            if ((*sample)->total && excerpt_key(&history->excerpts, *sample) == wait->key)
                VECTOR_PUSH(&found, *sample);
    }
    return found;
}

static void chain_build(struct chain_builder *builder, const struct wait *wait,
                        const struct profile *selected) {
    AUTO_VECTOR sample_list samples = find_in_history(builder->history, wait, selected);
    builder->chain->followed = builder->history->range;
    weights_add(&builder->followed, wait->key, 1);
    if (sample_is_blocked(wait->longest)) {
        builder->chain->cause_key = wait->key;
        follow(builder, &samples);
    } else if (samples.count) {
        builder->chain->cpus = cpu_use_during(builder->history, &samples, builder->arena);
        builder->chain->cause_key = cpus_key(builder->chain->cpus);
    }
    table_clear(&builder->followed);
}

static struct span history_range(struct span covered, int64_t ended_ns) {
    int64_t start_ns = MIN(ended_ns + HISTORY_MARGIN_NS, covered.end_ns) - HISTORY_NS;
    start_ns = MAX(start_ns, covered.start_ns);
    return (struct span){start_ns, MIN(start_ns + HISTORY_NS, covered.end_ns)};
}

static int ended_earlier_first(const void *left, const void *right) {
    const struct wait *const *a = left, *const *b = right;
    return COMPARE(sample_longest((*a)->longest).end_ns, sample_longest((*b)->longest).end_ns);
}

struct chain *chains_follow(const struct wait *waits, size_t count, const struct answer *answer,
                            const struct table *deadlocked, struct arena *arena) {
    /* In order of time, so that waits can share a history, and only one is in memory. */
    AUTO_VECTOR VECTOR(const struct wait *) in_time = {0};
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&in_time, &waits[i]);
    VECTOR_SORT(&in_time, ended_earlier_first);

    struct chain *chains = arena_allocate(arena, count, sizeof(*chains));
    CLEANUP(history_clear) struct history history = {0};
    struct chain_builder builder = {&history, deadlocked, .arena = arena};
    struct query everyone = QUERY_WITH(&answer->query, .drop_filters = FILTERS_ALL);
    VECTOR_FOREACH(wait, &in_time) {
        int64_t ended_ns = MIN(sample_longest((*wait)->longest).end_ns, answer->covered.end_ns);
        if (!history.profile || ended_ns > history.range.end_ns) {
            struct span range = history_range(answer->covered, ended_ns);
            unsigned detail = answer->detail | DETAIL_SPANS;
            history_clear(&history);
            history =
                history_of(dataset_read(answer->dataset, &everyone, range, detail, NULL), range);
        }
        builder.chain = &chains[*wait - waits];
        builder.number = *wait - waits + 1;
        chain_build(&builder, *wait, answer->profile);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t number = table_number(&builder.seen, waits[i].key);
        chains[i].cause_of = number <= i ? number : 0;
    }
    table_clear(&builder.seen);
    return chains;
}
