#include "client/analysis/waits/why.h"

#define WAITS_ON_A_SCREEN 5
/* A wait is too small to show if it is under both 1/RANGE_PARTS of the range and
 * 1/FIRST_WAIT_PARTS of the first wait. */
#define RANGE_PARTS 50
#define FIRST_WAIT_PARTS 10

/* A user who names threads or waits wants to see them, even if they look idle. */
static bool asks_for_all(const struct selection *filters) {
    return filters->lists[LABEL_TID].count || filters->lists[LABEL_THREAD].count ||
           filters->reasons || filters->matches.count;
}

/* All the time of the selected threads, also where only some of their waits were asked about. */
static void divide_time(struct why *why, const struct answer *answer) {
    AUTO(profile) *whole = NULL;
    if (query_filters(&answer->query) & FILTERS_STACK) {
        struct query threads =
            QUERY_WITH(&answer->query, .drop_filters = FILTERS_STACK, .drop_debuginfo = true);
        whole = dataset_read(answer->dataset, &threads, answer->asked, DETAIL_THREADS, NULL);
    }
    const struct profile *profile = whole ?: answer->profile;
    AUTO_BREAKDOWN all = {0};
    AUTO_TABLE reasons = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        breakdown_add(&all, sample->thread, 0, sample->total);
        if (sample->kind == KIND_CPU)
            why->running += sample->total;
        else
            weights_add(&reasons, sample->reason ?: REASON_OTHER, sample->total);
        why->runnable += reason_is_runnable(sample->reason) ? sample->total : 0;
    }
    why->blocked = all.total - why->running - why->runnable;
    why->threads = breakdown_threads(&all, profile, &why->arena);
    AUTO_FREE struct table_entry *sorted = weights_sorted(&reasons);
    for (size_t i = 0; i < reasons.count; i++)
        VECTOR_PUSH(&why->reasons, (struct reason_total){sorted[i].key, sorted[i].number});
}

/* A cycle may pass through threads that are not selected. */
static void find_deadlocks(struct why *why, const struct answer *answer, struct table *members) {
    AUTO_TABLE waiters = {0};
    VECTOR_FOREACH(sample, &answer->profile->samples)
        weights_add(&waiters, sample_tid(answer->profile, sample),
                    sample_labels(answer->profile, sample)->owner_tid != 0);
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

static size_t count_to_show(const wait_list *waits, const struct answer *answer, uint64_t limit) {
    bool all = limit == 0 || (limit == WHY_LIMIT_AUTOMATIC && asks_for_all(&answer->query.filters));
    size_t most = all                            ? SIZE_MAX
                  : limit == WHY_LIMIT_AUTOMATIC ? WAITS_ON_A_SCREEN
                                                 : limit,
           count = 0;
    double least = 0;
    if (waits->count && !all && limit == WHY_LIMIT_AUTOMATIC)
        least = MIN((double)answer->recorded_ns / NS_PER_US / RANGE_PARTS,
                    waits->items[0].score / FIRST_WAIT_PARTS);
    while (count < MIN(most, waits->count) && !waits->items[count].idle &&
           waits->items[count].score >= least)
        count++;
    return count;
}

static struct other_waits sum_others(struct why *why, const struct profile *profile, bool idle) {
    AUTO_BREAKDOWN sum = {0};
    size_t count = 0;
    for (size_t i = why->explained; i < why->waits.count; i++) {
        if (why->waits.items[i].idle != idle)
            continue;
        count++;
        TABLE_FOREACH(thread, &why->waits.items[i].breakdown.threads)
            breakdown_add(&sum, thread->key, 0, thread->number);
    }
    return (struct other_waits){count, sum.total, breakdown_threads(&sum, profile, &why->arena)};
}

struct why *why_new(const struct answer *answer, const struct answer *before, uint64_t limit) {
    struct why *why = NEW(struct why);
    AUTO_TABLE deadlocked = {0};
    divide_time(why, answer);
    find_deadlocks(why, answer, &deadlocked);
    why->compared = before && before->total;
    why->waits = waits_rank(answer, before, &deadlocked, asks_for_all(&answer->query.filters));

    why->explained = count_to_show(&why->waits, answer, limit);
    const struct chain *chains =
        chains_follow(why->waits.items, why->explained, answer, &deadlocked, &why->arena);
    AUTO_EXCERPTS excerpts = {.profile = answer->profile};
    for (size_t i = 0; i < why->explained; i++) {
        struct wait *wait = &why->waits.items[i];
        wait->threads = breakdown_threads(&wait->breakdown, answer->profile, &why->arena);
        wait->stack =
            breakdown_shared_stack(&wait->breakdown, &excerpts, wait->longest, &why->arena);
        wait->chain = &chains[i];
    }
    why->smaller = sum_others(why, answer->profile, false);
    why->idle = sum_others(why, answer->profile, true);
    return why;
}

void why_free(struct why *why) {
    if (!why)
        return;
    arena_clear(&why->arena);
    VECTOR_FREE(&why->reasons);
    waits_clear(&why->waits);
    free(why);
}
