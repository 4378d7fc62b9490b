#include "client/analysis/waits/why.h"

#include "client/analysis/waits/screen.h"

#define STALLS_ON_A_SCREEN 5

/* A user who names threads or waits wants to see them, even if they look idle. */
static bool asks_for_all(const struct selection *filters) {
    return filters->lists[LABEL_TID].count || filters->lists[LABEL_THREAD].count ||
           filters->lists[LABEL_TARGET].count || filters->reasons || filters->matches.count;
}

/* Divides all the time of the selected threads, also where only some of their waits were asked
 * about. Returns their active_times(). */
static struct table divide_time(struct why *why, const struct answer *answer) {
    AUTO(profile) *unfiltered = NULL;
    if (query_filters(&answer->query) & FILTERS_STACK) {
        struct query threads =
            QUERY_WITH(&answer->query, .drop_filters = FILTERS_STACK, .drop_debuginfo = true);
        unfiltered = dataset_read(answer->dataset, &threads, answer->asked, DETAIL_THREADS, NULL);
    }
    const struct profile *whole = unfiltered ?: answer->profile;
    why->all = time_split_of(whole, &(struct table){0}, &why->arena);
    struct table active = active_times(whole, &why->waits, answer->profile);
    AUTO_TABLE idle = idle_tids(whole, &active);
    why->active = idle.count ? time_split_of(whole, &idle, &why->arena) : why->all;
    return active;
}

/* A cycle may pass through threads that are not selected. */
static void find_deadlocks(struct why *why, const struct answer *answer, struct table *members) {
    AUTO_TABLE waiters = {0};
    VECTOR_FOREACH(sample, &answer->profile->samples)
        weights_add(&waiters, sample_tid(answer->profile, sample),
                    sample->unfinished && sample_labels(answer->profile, sample)->owner_tid);
    AUTO(profile) *locks = NULL;
    if (waiters.count && query_filters(&answer->query)) {
        struct selection for_locks = {.reasons = 1U << REASON_LOCK};
        struct query all_locks = QUERY_WITH(&answer->query, .parts = 1U << KIND_OFFCPU,
                                            .drop_filters = FILTERS_ALL, .filters = &for_locks);
        locks = dataset_read(answer->dataset, &all_locks, answer->asked, answer->detail, NULL);
    }
    why->deadlocks = deadlocks_find(locks ?: answer->profile, answer->covered.end_ns, &waiters,
                                    members, &why->arena);
}

static struct stall_request stalls_to_explain(const struct answer *answer, uint64_t limit,
                                              const struct table *deadlocked) {
    if (!answer->query.range.at)
        return (struct stall_request){STALL_DEFAULT_MIN_NS, 1, deadlocked};
    return (struct stall_request){0, limit == WHY_LIMIT_AUTOMATIC ? STALLS_ON_A_SCREEN : limit,
                                  deadlocked};
}

static size_t count_asked_for(const wait_list *waits, uint64_t limit) {
    size_t count = 0;
    while (count < MIN(limit ?: SIZE_MAX, waits->count) && !waits->items[count].idle)
        count++;
    return count;
}

static struct other_waits sum_others(struct why *why, const struct profile *profile, bool idle) {
    AUTO_BREAKDOWN sum = {0};
    size_t count = 0;
    for (size_t i = why->explained; i < why->waits.count; i++) {
        if (why->waits.items[i].idle != idle || why->waits.items[i].profile != profile)
            continue;
        count++;
        TABLE_FOREACH(thread, &why->waits.items[i].breakdown.threads)
            breakdown_add(&sum, thread->key, 0, thread->number);
    }
    return (struct other_waits){count, sum.total, breakdown_threads(&sum, profile, &why->arena)};
}

static void add_chain_pids(struct table *pids, const struct chain *chain) {
    for (size_t i = 0; i < chain->step_count; i++)
        VECTOR_FOREACH(thread, &chain->steps[i].threads)
            weights_add(pids, thread->pid, 1);
}

/* The pids of the selection's wakers, and of all that are on its chains. */
static struct table peers_of(const struct why *why, const struct profile *profile) {
    struct table pids = waker_pids(profile);
    for (size_t i = 0; i < why->explained; i++)
        add_chain_pids(&pids, why->waits.items[i].chain);
    VECTOR_FOREACH(stall, &why->stalls.list)
        add_chain_pids(&pids, &stall->chain);
    return pids;
}

static void add_goroutines(struct why *why, const struct answer *answer,
                           const struct answer *before, bool with_idle) {
    why->goroutines = answer_of_goroutines(answer, answer->detail);
    AUTO(answer) *earlier =
        before && why->goroutines->total ? answer_of_goroutines(before, before->detail) : NULL;
    wait_list waits = waits_rank(why->goroutines, earlier, &(struct table){0}, with_idle);
    /* The goroutines say better who waits for the network, and whether anyone does. */
    AUTO_TABLE programs = {0};
    VECTOR_FOREACH(wait, &waits)
        weights_add(&programs, program_key(wait->profile, wait->longest->thread), !with_idle);
    VECTOR_FOREACH(wait, &why->waits)
        wait->idle |= programs.count && sample_is_of_go_poller(wait->profile, wait->longest) &&
                      table_find(&programs, program_key(wait->profile, wait->longest->thread));
    waits_merge(&why->waits, &waits);
}

struct why *why_new(const struct answer *answer, const struct answer *before, uint64_t limit) {
    struct why *why = NEW(struct why);
    AUTO_TABLE deadlocked = {0};
    bool with_idle = asks_for_all(&answer->query.filters);
    find_deadlocks(why, answer, &deadlocked);
    why->stalls = stalls_find(answer, stalls_to_explain(answer, limit, &deadlocked), &why->arena);
    why->compared = before && before->total;
    why->waits = waits_rank(answer, before, &deadlocked, with_idle);
    add_goroutines(why, answer, before, with_idle);
    AUTO_TABLE active = divide_time(why, answer);

    bool automatic = limit == WHY_LIMIT_AUTOMATIC && !with_idle;
    size_t count = automatic ? screen_select(&why->waits, answer, &active)
                             : count_asked_for(&why->waits, limit);
    struct chain *chains = chains_follow(why->waits.items, count, answer, &deadlocked, &why->arena);
    why->explained = automatic ? screen_fold(&why->waits, chains, count) : count;
    AUTO_EXCERPTS excerpts = {.profile = answer->profile};
    AUTO_EXCERPTS of_goroutines = {.profile = why->goroutines->profile};
    for (size_t i = 0; i < why->explained; i++) {
        struct wait *wait = &why->waits.items[i];
        wait->threads = breakdown_threads(&wait->breakdown, wait->profile, &why->arena);
        wait->targets = targets_rank(&wait->by_target, wait->profile, &why->arena);
        wait->stack = breakdown_shared_stack(
            &wait->breakdown, wait_is_of_goroutines(wait) ? &of_goroutines : &excerpts,
            wait->longest, &why->arena);
        wait->chain = &chains[i];
    }
    AUTO_TABLE peers = peers_of(why, answer->profile);
    why->events = events_worth_mention(answer, &peers, &why->arena);
    why->smaller = sum_others(why, answer->profile, false);
    why->idle = sum_others(why, answer->profile, true);
    why->smaller_goroutines = sum_others(why, why->goroutines->profile, false);
    why->idle_goroutines = sum_others(why, why->goroutines->profile, true);
    return why;
}

void why_free(struct why *why) {
    if (!why)
        return;
    arena_clear(&why->arena);
    waits_clear(&why->waits);
    answer_free(why->goroutines);
    free(why);
}
