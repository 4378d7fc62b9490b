#include "client/analysis/waits/chain.h"

#include "client/analysis/waits/holder.h"

/* A history keeps every record of every thread apart, which is costly. So of a long range it has
 * only this much, up to a little past the end of the longest wait. */
#define HISTORY_NS (10 * NS_PER_MINUTE)
#define HISTORY_MARGIN_NS (2 * NS_PER_MINUTE)
/* Other wakers are shown if they have so much of the time. */
#define OTHER_WAKER_SHARE 0.05

static uint64_t cpus_key(const struct cpu_use *use) {
    if (!cpu_use_is_known(use))
        return 0;
    if (use->cgroup)
        return text_hash(use->cgroup, REASON_THROTTLED);
    const struct cpu_user *rival = cpu_use_main_user(use);
    return text_hash(rival ? rival->threads.items->comm : "", REASON_RUNQUEUE);
}

/* Of a waker that was running or runnable. */
static uint64_t busy_key(const struct chain_activity *activity, uint32_t tid) {
    if (cpu_use_is_known(activity->cpus))
        return cpus_key(activity->cpus);
    uint64_t key = tid;
    VECTOR_FOREACH(frame, &activity->stack.excerpt)
        key = text_hash(frame->text, key);
    return key;
}

/* A stretch of waits for a CPU has the stack of only one of them. If that may be from another time,
 * the thread's samples show better where it was. */
static const struct activity *activity_with_place(const struct cause *cause) {
    const struct awaited *part = cause->activities.items->parts.items;
    if (episode_is_stretch(part->wait) &&
        span_length_ns(part->span) < span_length_ns(part->wait->span))
        VECTOR_FOREACH(activity, &cause->activities)
            if (!activity->parts.items->wait->sample->reason)
                return activity;
    return cause->activities.items;
}

static const struct chain_activity *activity_of(const struct following *following,
                                                const struct cause *cause, enum doubt *ret_doubt) {
    const struct activity *activity = cause->activities.items;
    const struct sample *sample = activity->parts.items->wait->sample;
    struct chain_activity result = {activity->key, sample->reason, .share = cause->activity_share};
    if (!following->without_stacks)
        result.stack =
            breakdown_typical_stack(&activity_with_place(cause)->breakdown,
                                    &following->history->excerpts, sample, following->arena);
    if (!following->without_stacks)
        result.targets = targets_of_waits(&activity->parts, following->arena);
    if (reason_is_runnable(sample->reason))
        result.cpus =
            cpu_use_during(following->history, &activity->parts, following->arena, ret_doubt);
    return arena_copy(following->arena, &result, sizeof(result));
}

/* Of the threads that woke the waiters from one place, leave out those with a trifle of the time.
 */
static thread_list waker_threads(const struct following *following, const struct waker *waker) {
    if (waker->link > LINK_OWNER)
        return (thread_list){0};
    const struct table *threads = &waker->breakdown.threads;
    uint64_t least_us =
        (uint64_t)(OTHER_WAKER_SHARE * (double)table_number(threads, weights_heaviest(threads)));
    AUTO_BREAKDOWN kept = {0};
    TABLE_FOREACH(thread, threads)
        if (thread->number >= least_us)
            breakdown_add(&kept, thread->key, 0, thread->number);
    return breakdown_threads(&kept, following->history->profile, following->arena);
}

static struct typical_stack waker_stack(const struct following *following,
                                        const struct waker *waker) {
    if (following->without_stacks)
        return (struct typical_stack){0};
    return breakdown_heaviest_stack(&waker->breakdown, &following->history->excerpts, false,
                                    following->arena);
}

static void follow(const struct following *following, const awaited_list *waits,
                   struct chain *chain) {
    CLEANUP(cause_clear) struct cause cause = cause_find(following->history, waits);
    const struct waker *waker = cause.wakers.items;
    chain->doubt = cause.doubt;
    if (!waker)
        return;
    struct chain_step *step = &chain->steps[chain->step_count++];
    *step = (struct chain_step){
        .link = waker->link,
        .share = cause.share,
        .handed_on = cause.handed_on,
        .peers = cause.peers,
        .threads = waker_threads(following, waker),
        .stack = waker_stack(following, waker),
    };
    for (size_t i = 1; i < cause.wakers.count && step->other_count < OTHER_WAKERS_MAX; i++) {
        double share = (double)waker[i].breakdown.total / (double)MAX(cause.woken_us, 1);
        if (share >= OTHER_WAKER_SHARE)
            step->others[step->other_count++] =
                (struct other_waker){waker[i].link, share, waker_threads(following, &waker[i]),
                                     waker_stack(following, &waker[i])};
    }
    uint32_t tid = step->threads.count ? step->threads.items->tid : 0;
    step->deadlocked = waker->link == LINK_OWNER && table_find(following->deadlocked, tid);
    if (step->deadlocked)
        chain->doubt = DOUBT_NONE;
    if (!cause.activities.count || step->deadlocked)
        return;

    const struct activity *activity = cause.activities.items;
    step->activity = activity_of(following, &cause, &chain->doubt);
    bool blocked = sample_is_blocked(activity->parts.items->wait->sample);
    chain->cause_key = blocked ? activity->key : busy_key(step->activity, tid);
    if (blocked && chain->step_count == CHAIN_STEPS_MAX)
        chain->doubt = step->activity->reason == REASON_SLEEP ? DOUBT_NONE : DOUBT_LONG_CHAIN;
    else if (blocked)
        follow(following, &activity->parts, chain);
}

struct chain chain_follow(const struct following *following, const awaited_list *waits) {
    struct history *history = following->history;
    struct chain chain = {.followed = history->range};
    if (!waits->count) {
        chain.doubt = DOUBT_FEW_RECORDS;
    } else if (reason_is_runnable(waits->items->wait->sample->reason)) {
        chain.cpus = cpu_use_during(history, waits, following->arena, &chain.doubt);
        chain.cause_key = cpus_key(chain.cpus);
    } else {
        chain.cause_key = excerpt_key(&history->excerpts, waits->items->wait->sample);
        follow(following, waits, &chain);
    }
    return chain;
}

void chain_follow_poller(const struct following *following, uint32_t pid, const char *target,
                         struct chain *chain) {
    struct history *history = following->history;
    const struct profile *profile = history->profile;
    AUTO_VECTOR awaited_list polls = {0};
    AUTO_TABLE tids = {0};
    VECTOR_FOREACH(thread, &profile->threads) {
        if (thread->pid != pid || table_insert(&tids, thread->tid)->number++)
            continue;
        VECTOR_FOREACH(episode, &history_thread(history, thread->tid)->track) {
            const struct sample *sample = episode->sample;
            if (episode->weight_us && sample_is_of_go_poller(profile, sample) &&
                strcmp(profile_string(profile, sample_labels(profile, sample)->target), target) ==
                    0)
                VECTOR_PUSH(&polls, awaited_whole(episode));
        }
    }
    struct chain further = *chain;
    if (polls.count)
        follow(following, &polls, &further);
    /* Only a thread on this host adds anything to the target. */
    if (further.step_count > chain->step_count && further.steps[chain->step_count].threads.count)
        *chain = further;
}

/* The waits of a range */

static void add_with_key(awaited_list *found, struct history *history, const episode_list *episodes,
                         uint64_t key) {
    VECTOR_FOREACH(episode, episodes)
        if (episode->weight_us && excerpt_key(&history->excerpts, episode->sample) == key)
            VECTOR_PUSH(found, awaited_whole(episode));
}

static awaited_list find_in_history(struct history *history, const struct wait *wait,
                                    const struct profile *selected) {
    awaited_list found = {0};
    AUTO_TABLE tids = {0};
    TABLE_FOREACH(thread, &wait->breakdown.threads)
        weights_add(&tids, selected->threads.items[thread->key].tid, 1);
    TABLE_FOREACH(tid, &tids) {
        const struct thread_history *thread = history_thread(history, tid->key);
        add_with_key(&found, history, &thread->track, wait->key);
        add_with_key(&found, history, &thread->sums, wait->key);
    }
    return found;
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

static bool chain_has_wait(const struct chain *chain, uint64_t key) {
    for (size_t i = 0; i < chain->step_count; i++)
        if (chain->steps[i].activity && chain->steps[i].activity->key == key)
            return true;
    return false;
}

static struct chain chain_of_goroutines(const struct following *following, const struct wait *wait,
                                        const struct answer *answer) {
    struct chain chain = {.followed = following->history->range, .cause_key = wait->key};
    uint32_t pid = wait->profile->threads.items[wait->longest->thread].pid;
    target_list targets = targets_rank(&wait->by_target, wait->profile, following->arena);
    const char *target = wait->reason == REASON_NETWORK ? targets_main(&targets) : NULL;
    if (wait->reason == REASON_LOCK) {
        AUTO(profile) *profile = holder_read(answer, pid, chain.followed);
        chain = holder_infer(profile, pid, wait->key, following->arena);
        chain.followed = following->history->range;
        target = holder_peer(&chain);
    }
    if (target)
        chain_follow_poller(following, pid, target, &chain);
    return chain;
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
    struct query everyone = QUERY_WITH(&answer->query, .drop_filters = FILTERS_ALL);
    VECTOR_FOREACH(wait, &in_time) {
        int64_t ended_ns = MIN(sample_longest((*wait)->longest).end_ns, answer->covered.end_ns);
        if (!history.profile || ended_ns > history.range.end_ns) {
            struct span range = history_range(answer->covered, ended_ns);
            history_clear(&history);
            history = history_of(
                dataset_read(answer->dataset, &everyone, range, HISTORY_DETAIL, NULL), range);
        }
        struct following following = {&history, deadlocked, .arena = arena};
        if (wait_is_of_goroutines(*wait)) {
            chains[*wait - waits] = chain_of_goroutines(&following, *wait, answer);
            continue;
        }
        AUTO_VECTOR awaited_list found = find_in_history(&history, *wait, answer->profile);
        chains[*wait - waits] = chain_follow(&following, &found);
    }
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = i; earlier--;)
            if (chain_has_wait(&chains[earlier], waits[i].key))
                chains[i].cause_of = earlier + 1;
    return chains;
}
