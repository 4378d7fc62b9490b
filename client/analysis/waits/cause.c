#include "client/analysis/waits/cause.h"

#include <math.h>
#include <string.h>

#include "base/units.h"

#define WAKERS_EXAMINED 12
/* A holder is brief if it had less than 1/BRIEF_PARTS of the longest holder's time. */
#define BRIEF_PARTS 20
/* A waker's work may fall short of the waits by so many standard errors, but it must be more than
 * 1/LEAST_PARTS of them. */
#define STANDARD_ERRORS 3
#define LEAST_PARTS 8

/* The waits that one thread ended in one window. */
struct ended_waits {
    uint64_t total_us;
    struct span extent;
};

/* The waits whose cause is sought. */
struct waiters {
    struct history *history;
    const struct table *followed;
    bool of_lock;
    struct table tids;
    /* By span: the most that one thread waited, which is how long the cause must have lasted. */
    struct table waited;
    uint64_t waited_us;
};

static uint64_t thread_window_key(uint32_t span, uint32_t tid) {
    return (uint64_t)span << 32 | tid;
}

static void waiters_measure(struct waiters *waiters, const sample_list *waits) {
    AUTO_TABLE totals = {0};
    VECTOR_FOREACH(wait, waits) {
        uint32_t tid = sample_tid(waiters->history->profile, *wait);
        weights_add(&waiters->tids, tid, 1);
        weights_add(&totals, thread_window_key((*wait)->span, tid), (*wait)->total);
    }
    TABLE_FOREACH(total, &totals) {
        uint64_t known = table_number(&waiters->waited, total->key >> 32);
        uint64_t more = MAX(total->number, known) - known;
        weights_add(&waiters->waited, total->key >> 32, more);
        waiters->waited_us += more;
    }
}

/* A thread that is woken by the one ahead of it in a lock's queue waits for what that one waited
 * for. So this returns the waits and, for a lock, their wakers' waits with the same key in the same
 * windows. */
static sample_list with_waits_ahead(struct history *history, const sample_list *waits) {
    sample_list queue = {0};
    AUTO_TABLE tids = {0};
    AUTO_TABLE spans = {0};
    VECTOR_FOREACH(wait, waits) {
        VECTOR_PUSH(&queue, *wait);
        weights_add(&tids, sample_tid(history->profile, *wait), 1);
        weights_add(&spans, (*wait)->span, 1);
    }
    uint64_t key = excerpt_key(&history->excerpts, waits->items[0]);
    for (size_t i = 0; waits->items[0]->reason == REASON_LOCK && i < queue.count; i++) {
        const struct sample *ending = history_ending(history, queue.items[i]);
        uint32_t tid = ending && ending->waker ? history_thread(history, ending->waker)->tid : 0;
        if (!tid || table_insert(&tids, tid)->number++)
            continue;
        sample_list own = history_samples(history, tid);
        VECTOR_FOREACH(sample, &own)
            if (table_find(&spans, (*sample)->span) &&
                excerpt_key(&history->excerpts, *sample) == key)
                VECTOR_PUSH(&queue, *sample);
    }
    return queue;
}

/* Wakers */

static enum link waker_link(const struct history *history, uint32_t waker) {
    const struct thread *thread = history_thread(history, waker);
    const char *comm = profile_string(history->profile, thread->comm);
    if (thread->tid)
        return LINK_WAKER;
    if (strcmp(comm, WAKER_TIMER) == 0)
        return LINK_TIMER;
    return strcmp(comm, WAKER_INTERRUPT) == 0 ? LINK_INTERRUPT : LINK_OUTSIDE;
}

static void waker_add_wait(struct waker *waker, const struct history *history,
                           const struct sample *wait, uint32_t thread, uint32_t stack) {
    breakdown_add(&waker->breakdown, thread, stack, wait->total);
    estimate_add(&waker->ended, wait, wait->total);
    struct span extent = history_extent(history, wait);
    struct table_entry *entry = table_insert(
        &waker->windows, thread_window_key(wait->span, history_thread(history, thread)->tid));
    struct ended_waits *ended = entry->pointer =
        entry->pointer ?: xmemdup(&(struct ended_waits){.extent = extent}, sizeof(*ended));
    ended->total_us += wait->total;
    ended->extent.start_ns = MIN(ended->extent.start_ns, extent.start_ns);
    ended->extent.end_ns = MAX(ended->extent.end_ns, extent.end_ns);
}

static int heavier_waker_first(const void *left, const void *right) {
    const struct waker *a = left, *b = right;
    return COMPARE(b->breakdown.total, a->breakdown.total);
}

static void group_by_waker(struct cause *cause, struct history *history, const sample_list *waits) {
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(wait, waits) {
        const struct sample *ending = history_ending(history, *wait);
        if (ending && ending->waker) {
            uint64_t key = excerpt_waker_key(&history->excerpts, ending);
            struct waker fresh = {.link = waker_link(history, ending->waker)};
            waker_add_wait(VECTOR_FOR_KEY(&cause->wakers, &positions, key, fresh), history, *wait,
                           ending->waker, ending->waker_stack);
            estimate_add(&cause->share.whole, *wait, (*wait)->total);
            continue;
        }
        uint32_t owner_tid = sample_labels(history->profile, *wait)->owner_tid;
        sample_list owner = owner_tid ? history_samples(history, owner_tid) : (sample_list){0};
        if (!owner.count)
            continue;
        struct waker fresh = {.link = LINK_OWNER};
        waker_add_wait(VECTOR_FOR_KEY(&cause->wakers, &positions, owner_tid, fresh), history, *wait,
                       owner.items[owner.count - 1]->thread, 0);
        estimate_add(&cause->share.whole, *wait, (*wait)->total);
    }
    VECTOR_SORT(&cause->wakers, heavier_waker_first);
}

/* Activities */

/* A sample of a waker, in a window in which it ended some of the waits. */
struct waker_sample {
    const struct sample *sample;
    uint64_t weight;
    uint32_t shared_node; /* the deepest that its stack has in common with the waker's */
    /* It waited for a CPU in the very call that wakes, where the woken thread preempts it. That
     * can delay the next waiter, but is no reason to look no further for what delayed this one. */
    bool after_waking;
};

typedef VECTOR(struct waker_sample) waker_samples;

/* A server that waits for these clients' next request is not what they are waiting for. */
static bool is_woken_by_waiters(const struct waiters *waiters, const struct sample *sample) {
    if (!sample_is_blocked(sample) || sample->reason == REASON_LOCK)
        return false;
    const struct sample *ending = history_ending(waiters->history, sample);
    return ending && ending->waker &&
           table_find(&waiters->tids, history_thread(waiters->history, ending->waker)->tid);
}

/* How much of the sample can have been during those waits. */
static uint64_t weight_during(const struct history *history, const struct sample *sample,
                              const struct ended_waits *ended) {
    struct span extent = history_extent(history, sample);
    int64_t start_ns = MAX(extent.start_ns, ended->extent.start_ns);
    int64_t end_ns = MIN(extent.end_ns, ended->extent.end_ns);
    return end_ns > start_ns ? MIN(sample->total, (uint64_t)(end_ns - start_ns) / NS_PER_US) : 0;
}

static waker_samples waker_samples_find(const struct waiters *waiters, const struct waker *waker) {
    const struct history *history = waiters->history;
    const struct stack *nodes = history->profile->stacks.items;
    AUTO_TABLE path = {0};
    uint32_t waking = weights_heaviest(&waker->breakdown.stacks);
    uint32_t call = profile_user_stack(history->profile, waking);
    for (uint32_t node = waking; node; node = nodes[node].parent)
        weights_add(&path, node, 1);
    AUTO_TABLE tids = {0};
    TABLE_FOREACH(thread, &waker->breakdown.threads)
        weights_add(&tids, history_thread(history, thread->key)->tid, 1);

    waker_samples found = {0};
    TABLE_FOREACH(tid, &tids) {
        sample_list own = history_samples(history, tid->key);
        VECTOR_FOREACH(each, &own) {
            const struct sample *sample = *each;
            const struct ended_waits *ended =
                table_pointer(&waker->windows, thread_window_key(sample->span, tid->key));
            uint64_t weight = ended ? weight_during(history, sample, ended) : 0;
            if (!weight || is_woken_by_waiters(waiters, sample))
                continue;
            uint32_t node = sample->stack;
            while (node && !table_find(&path, node))
                node = nodes[node].parent;
            bool after_waking = call && reason_is_runnable(sample->reason) &&
                                profile_user_stack(history->profile, sample->stack) == call;
            VECTOR_PUSH(&found, (struct waker_sample){sample, weight, node, after_waking});
        }
    }
    return found;
}

/* Along one path, a deeper node has a higher index. */
static int deeper_first(const void *left, const void *right) {
    const struct waker_sample *a = left, *b = right;
    return COMPARE(b->shared_node, a->shared_node) ?: COMPARE(a->sample, b->sample);
}

static int heavier_activity_first(const void *left, const void *right) {
    const struct activity *a = left, *b = right;
    return COMPARE(b->breakdown.total, a->breakdown.total) ?: COMPARE(a->key, b->key);
}

/* Which lock a wait is for is not recorded, so any may be the one in question. */
static bool is_queued_for_lock(const struct waiters *waiters, const struct activity *activity) {
    return waiters->of_lock && activity->samples.items[0]->reason == REASON_LOCK;
}

/* Whether the time taken so far is half of the time to account for, within sampling error. Without
 * that allowance, the search for time that sampling happened to miss would go on into whatever the
 * waker does between its turns with the lock. */
static bool accounts_for(const struct waker *waker, uint64_t expected_us,
                         const struct estimate *taken) {
    double half_us = (double)expected_us / 2, scale = half_us / (double)MAX(waker->ended.total, 1);
    double error_us = sqrt(scale * scale * waker->ended.total_variance + taken->total_variance);
    return taken->total > expected_us / LEAST_PARTS &&
           (double)taken->total + STANDARD_ERRORS * error_us > half_us;
}

/* Find the waker's activities: take its samples from the function that woke the waiter outwards,
 * until they account for the waits. */
static void waker_find_activities(struct waker *waker, const struct waiters *waiters) {
    uint64_t expected_us = 0;
    TABLE_FOREACH(entry, &waker->windows)
        expected_us += MIN(((const struct ended_waits *)entry->pointer)->total_us,
                           table_number(&waiters->waited, entry->key >> 32));
    if (waker->link > LINK_OWNER) {
        /* A timeout says nothing of who has a lock. */
        waker->own_us = waiters->of_lock && waker->link == LINK_TIMER ? 0 : expected_us;
        return;
    }

    AUTO_VECTOR waker_samples found = waker_samples_find(waiters, waker);
    VECTOR_SORT(&found, deeper_first);
    AUTO_TABLE positions = {0};
    struct estimate taken = {0};
    VECTOR_FOREACH(each, &found) {
        if (taken.total && each->shared_node != each[-1].shared_node &&
            accounts_for(waker, expected_us, &taken))
            break;
        const struct sample *sample = each->sample;
        if (!each->after_waking)
            estimate_add(&taken, sample, each->weight);
        uint64_t key = excerpt_key(&waiters->history->excerpts, sample);
        if (sample_is_blocked(sample) && table_find(waiters->followed, key))
            continue;
        struct activity *activity =
            VECTOR_FOR_KEY(&waker->activities, &positions, key, (struct activity){.key = key});
        breakdown_add(&activity->breakdown, sample->thread, sample->stack, each->weight);
        VECTOR_PUSH(&activity->samples, sample);
        estimate_add(&activity->estimate, sample, each->weight);
        waker->own_us += is_queued_for_lock(waiters, activity) ? 0 : each->weight;
    }
    waker->own_us = waiters->of_lock ? MIN(waker->own_us, expected_us) : expected_us;
    VECTOR_SORT(&waker->activities, heavier_activity_first);
}

/* Choosing the cause */

static uint64_t heaviest_activity_us(const struct waker *waker) {
    return waker->activities.count ? waker->activities.items[0].breakdown.total : 0;
}

static void choose_waker(struct cause *cause, const struct waiters *waiters) {
    struct waker *worker = cause->wakers.items, *blocked = NULL;
    uint64_t own_us = 0;
    for (size_t i = 0; i < MIN(cause->wakers.count, WAKERS_EXAMINED); i++) {
        struct waker *waker = &cause->wakers.items[i];
        waker_find_activities(waker, waiters);
        own_us += waker->own_us;
        if (waker->own_us > worker->own_us)
            worker = waker;
        if (heaviest_activity_us(waker) > (blocked ? heaviest_activity_us(blocked) : 0))
            blocked = waker;
    }
    /* If the holders' work does not account for the time, they were waiting for another lock. */
    bool worked = !waiters->of_lock || !blocked || own_us >= waiters->waited_us / 2 ||
                  worker->own_us >= heaviest_activity_us(blocked);
    cause->waker = worked ? worker : blocked;

    VECTOR_FOREACH(activity, &cause->waker->activities) {
        if (worked && is_queued_for_lock(waiters, activity))
            continue;
        cause->activity = cause->activity ?: activity;
        estimate_merge(&cause->activity_share.whole, &activity->estimate);
    }
    if (cause->activity)
        cause->activity_share.fraction =
            (double)cause->activity->breakdown.total / (double)cause->activity_share.whole.total;
}

/* Of the threads that release a lock in one place, leave out those that held it only briefly. */
static void drop_brief_holders(struct cause *cause, const struct history *history) {
    const struct breakdown *busy = &cause->activity->breakdown;
    uint64_t least_us =
        table_number(&busy->threads, weights_heaviest(&busy->threads)) / BRIEF_PARTS;
    AUTO_TABLE kept_tids = {0};
    TABLE_FOREACH(thread, &busy->threads)
        if (thread->number >= least_us)
            weights_add(&kept_tids, history_thread(history, thread->key)->tid, 1);

    struct breakdown *breakdown = &cause->waker->breakdown;
    AUTO_TABLE all = breakdown->threads;
    *breakdown = (struct breakdown){.stacks = breakdown->stacks};
    TABLE_FOREACH(thread, &all)
        if (table_find(&kept_tids, history_thread(history, thread->key)->tid)) {
            weights_add(&breakdown->threads, thread->key, thread->number);
            breakdown->total += thread->number;
        }
}

static uint64_t ended_by_us(const struct waker *waker, const struct history *history,
                            const struct table *tids) {
    uint64_t total = 0;
    TABLE_FOREACH(thread, &waker->breakdown.threads)
        if (table_find(tids, history_thread(history, thread->key)->tid))
            total += thread->number;
    return total;
}

static bool is_among_the_waiters(const struct waker *waker, const struct history *history,
                                 const sample_list *waits) {
    AUTO_TABLE tids = {0};
    VECTOR_FOREACH(wait, waits)
        weights_add(&tids, sample_tid(history->profile, *wait), 1);
    uint64_t total = waker->breakdown.total;
    return waker->breakdown.threads.count > 1 &&
           ended_by_us(waker, history, &tids) > total - total / 10;
}

struct cause cause_find(struct history *history, const sample_list *waits,
                        const struct table *followed) {
    struct cause cause = {0};
    if (!waits->count)
        return cause;
    AUTO_VECTOR sample_list queue = with_waits_ahead(history, waits);
    group_by_waker(&cause, history, &queue);
    if (!cause.wakers.count)
        return cause;
    struct waiters waiters = {history, followed, .of_lock = waits->items[0]->reason == REASON_LOCK};
    waiters_measure(&waiters, &queue);
    choose_waker(&cause, &waiters);

    uint64_t total = 0, by_waiters = 0;
    VECTOR_FOREACH(waker, &cause.wakers) {
        total += waker->breakdown.total;
        by_waiters += ended_by_us(waker, history, &waiters.tids);
    }
    if (waiters.of_lock && cause.activity)
        drop_brief_holders(&cause, history);
    uint64_t chosen = cause.waker->breakdown.total;
    by_waiters -= ended_by_us(cause.waker, history, &waiters.tids);
    cause.share.fraction = (double)chosen / (double)MAX(total, 1);
    cause.handed_on = cause.share.fraction < 0.9 && by_waiters > (total - chosen) / 2;
    cause.peers = is_among_the_waiters(cause.waker, history, waits);
    table_clear(&waiters.tids);
    table_clear(&waiters.waited);
    return cause;
}

void cause_clear(struct cause *cause) {
    VECTOR_FOREACH(waker, &cause->wakers) {
        VECTOR_FOREACH(activity, &waker->activities) {
            breakdown_clear(&activity->breakdown);
            VECTOR_FREE(&activity->samples);
        }
        VECTOR_FREE(&waker->activities);
        breakdown_clear(&waker->breakdown);
        table_free_values(&waker->windows);
    }
    VECTOR_FREE(&cause->wakers);
}
