#include "client/analysis/waits/cause.h"

#include "base/units.h"
#include "client/analysis/waits/lock_queue.h"
#include "client/analysis/waits/pools.h"
#include "client/analysis/waits/requests.h"

/* A lock's queue is followed through so many waiters one by one, and then in jumps. */
#define HAND_OVERS_EXACT 256
#define HAND_OVERS_MAX 1024
/* Of more waits for a lock than this, about so many are followed through its queue. */
#define LOCK_WAITS_MAX 512
/* About so many of a waker's records are read in all, but at least so many for each wait. */
#define WAKER_RECORDS_MAX 4096
#define WAKER_RECORDS_MIN 128
/* The wakers that are known speak for the waits only if they ended one of so many parts of them. */
#define WOKEN_PARTS 4
/* A waker's records speak for all of the waiting if they cover so much of it, or so long a time. */
#define SEEN_ALL_SHARE 0.8
#define SEEN_ENOUGH_US 5000000
/* Waits that fill so much of a thread's time, for so long, are steady. */
#define STEADY_SHARE 0.75
#define STEADY_MIN_NS NS_PER_S

struct grouping_wakers {
    struct history *history;
    struct cause *cause;
    struct table positions;
    uint64_t handed_on_us, unknown_us;
};

/* Systematic sampling by weight. All zeroes keeps every weight. */
struct sampler {
    uint64_t interval, carried;
};

/* The weight for which an item stands, or 0 if it is skipped. A heavy one stands for itself. */
static uint64_t sampler_take(struct sampler *sampler, uint64_t weight) {
    if (weight >= sampler->interval)
        return weight;
    sampler->carried += weight;
    if (sampler->carried < sampler->interval)
        return 0;
    sampler->carried -= sampler->interval;
    return sampler->interval;
}

/* Wakers */

static enum link waker_link(const struct profile *profile, uint32_t waker) {
    const struct thread *thread = &profile->threads.items[waker];
    const char *comm = profile_string(profile, thread->comm);
    if (thread->pid)
        return LINK_WAKER;
    if (strcmp(comm, WAKER_TIMER) == 0)
        return LINK_TIMER;
    return strcmp(comm, WAKER_INTERRUPT) == 0 ? LINK_INTERRUPT : LINK_OUTSIDE;
}

static enum doubt doubt_about(struct awaited part) {
    if (!part.wait->sample->timed)
        return DOUBT_NO_TIMES;
    bool is_short = part.wait->sample->longest_us < FOLLOWED_WAIT_MIN_NS / NS_PER_US &&
                    span_length_ns(part.span) < FOLLOWED_WAIT_MIN_NS;
    return is_short ? DOUBT_SHORT_WAITS : DOUBT_NONE;
}

/* In old data, the start of a wait can be apart from the sum that has its end and its waker. */
static bool is_whole_wait(const struct history *history, struct awaited part) {
    return !doubt_about(part) && (!part.wait->sample->unfinished ||
                                  wait_reaches(part.wait->span.end_ns, history->range.end_ns));
}

/* Put a part of a wait down to whoever ended that wait. False if nobody is known. */
static bool add_holding(struct grouping_wakers *grouping, struct awaited part) {
    struct history *history = grouping->history;
    const struct sample *sample = part.wait->sample;
    uint32_t tid = episode_awaited_tid(part.wait);
    uint32_t owner = tid && sample_labels(history->profile, sample)->owner_tid == tid
                         ? history_thread(history, tid)->thread
                         : 0;
    bool is_inferred = owner && sample_has_timed_out(history->profile, sample);
    uint32_t thread = is_inferred ? owner : sample->waker ?: owner;
    if (!thread) {
        grouping->unknown_us += is_whole_wait(history, part) ? part.weight_us : 0;
        return false;
    }
    if (!part.weight_us)
        return true;
    /* The threads of a program that have a global lock in turn count as one. */
    uint64_t key = is_inferred     ? program_key(history->profile, thread)
                   : sample->waker ? excerpt_waker_key(&history->excerpts, sample)
                                   : tid;
    struct waker fresh = {.link = is_inferred     ? LINK_RUNNER
                                  : sample->waker ? waker_link(history->profile, thread)
                                                  : LINK_OWNER};
    struct waker *waker =
        VECTOR_FOR_KEY(&grouping->cause->wakers, &grouping->positions, key, fresh);
    breakdown_add(&waker->breakdown, thread, is_inferred ? 0 : sample->waker_stack, part.weight_us);
    VECTOR_PUSH(&waker->holdings, (struct holding){tid, part});
    grouping->cause->woken_us += part.weight_us;
    return true;
}

/* In a queue for a lock, each waiter wakes the next. So walk back from the wait's end: each waker
 * is the cause only from when it got the lock, and before that its own waker is. */
static bool add_lock_holdings(struct grouping_wakers *grouping, struct awaited part) {
    bool known = false;
    for (int hand_overs = 0; hand_overs < HAND_OVERS_MAX; hand_overs++) {
        const struct episode *ahead =
            lock_queue_ahead(grouping->history, part, hand_overs >= HAND_OVERS_EXACT);
        if (!ahead)
            break;
        struct span before = {part.span.start_ns, MIN(ahead->span.end_ns, part.span.end_ns)};
        uint64_t before_us =
            (unsigned __int128)part.weight_us * span_length_ns(before) / span_length_ns(part.span);
        known |= add_holding(grouping, (struct awaited){part.wait,
                                                        {before.end_ns, part.span.end_ns},
                                                        part.weight_us - before_us});
        grouping->handed_on_us += hand_overs ? 0 : before_us;
        part = (struct awaited){ahead, before, before_us};
    }
    return add_holding(grouping, part) || known;
}

/* A timeout says nothing of who has a lock. */
static int weightier_first(const void *left, const void *right, void *of_lock) {
    const struct waker *a = left, *b = right;
    return (*(bool *)of_lock ? COMPARE(a->link == LINK_TIMER, b->link == LINK_TIMER) : 0)
               ?: COMPARE(b->breakdown.total, a->breakdown.total);
}

/* Returns the time of the whole waits that have neither a waker nor an owner. */
static uint64_t group_by_waker(struct cause *cause, struct history *history,
                               const awaited_list *waits) {
    struct grouping_wakers grouping = {.history = history, .cause = cause};
    const struct sample *first = waits->items->wait->sample;
    bool of_lock = first->reason == REASON_LOCK;
    /* The waiters for a pool hand on what they get as well, and older JVMs' at a safepoint. */
    cause->has_queue =
        of_lock || reason_is_pause(first->reason) || sample_may_await_pool(history->profile, first);
    uint64_t total_us = 0;
    VECTOR_FOREACH(part, waits)
        total_us += part->weight_us;
    struct sampler sampler = {.interval =
                                  waits->count > LOCK_WAITS_MAX ? total_us / LOCK_WAITS_MAX : 0};
    VECTOR_FOREACH(each, waits) {
        struct awaited part = *each;
        bool queued = cause->has_queue && !doubt_about(part);
        if (queued && !(part.weight_us = sampler_take(&sampler, part.weight_us)))
            continue;
        if (queued ? add_lock_holdings(&grouping, part) : add_holding(&grouping, part))
            estimate_add(&cause->share.whole, part.wait->sample, each->weight_us);
    }
    table_clear(&grouping.positions);
    cause->handed_on = grouping.handed_on_us > cause->woken_us / 10;
    if (cause->wakers.count)
        qsort_r(cause->wakers.items, cause->wakers.count, sizeof(*cause->wakers.items),
                weightier_first, &of_lock);
    return grouping.unknown_us;
}

static bool is_among_the_waiters(const struct waker *waker, const awaited_list *waits) {
    AUTO_TABLE tids = {0};
    VECTOR_FOREACH(part, waits)
        weights_add(&tids, sample_tid(part->wait->profile, part->wait->sample), 1);
    uint64_t total = waker->breakdown.total, among = 0;
    VECTOR_FOREACH(holding, &waker->holdings)
        among += table_find(&tids, holding->tid) ? holding->part.weight_us : 0;
    return waker->breakdown.threads.count > 1 && among > total - total / 10;
}

/* Activities */

struct watching {
    struct history *history;
    struct cause *cause;
    struct table positions;
    struct table seen_us; /* by episode */
    size_t records_max;   /* for one holding */
    uint64_t total_us;
};

/* What the waker did counts for as much as the waiting that it caused. */
static void add_activity(struct watching *watching, const struct episode *episode, uint64_t own_us,
                         struct awaited during) {
    uint64_t length_us = MAX(span_length_ns(during.span) / NS_PER_US, 1);
    uint64_t weight_us = (unsigned __int128)own_us * during.weight_us / length_us;
    if (!weight_us)
        return;
    uint64_t key = excerpt_key(&watching->history->excerpts, episode->sample);
    struct activity *activity = VECTOR_FOR_KEY(&watching->cause->activities, &watching->positions,
                                               key, (struct activity){.key = key});
    breakdown_add(&activity->breakdown, episode->sample->thread, episode->sample->stack, weight_us);
    if (episode->sample->reason || !activity->parts.count)
        VECTOR_PUSH(
            &activity->parts,
            (struct awaited){episode, span_intersection(episode->span, during.span), weight_us});
    watching->total_us += weight_us;
    struct table_entry *seen = table_insert(&watching->seen_us, (uintptr_t)episode);
    seen->number = MAX(seen->number, own_us);
}

/* Whether its weight is an estimate, which can be far more than the time that it really took. */
static bool is_sampled_wait(const struct episode *episode) {
    const struct sample *sample = episode->sample;
    return sample->reason && (sample->total > sample->longest_us || episode_is_stretch(episode));
}

/* By how much to scale sampled waits down, so that they fit into what the other records leave. */
static double room_for_sampled(const episode_list *during, struct span span) {
    double left_us = (double)span_length_ns(span) / NS_PER_US, sampled_us = 0;
    VECTOR_FOREACH(episode, during) {
        double own_us = (double)episode_weight_in(episode, span);
        sampled_us += is_sampled_wait(episode) ? own_us : 0;
        left_us -= is_sampled_wait(episode) ? 0 : own_us;
    }
    return sampled_us > MAX(left_us, 0) ? MAX(left_us, 0) / sampled_us : 1;
}

/* A thread that jumped the queue was no holder before its job began. */
static struct span span_of_last_job(const episode_list *track, struct span span) {
    episode_list during = track_during(track, span);
    for (size_t i = during.count; i--;)
        if (sample_is_between_jobs(during.items[i].profile, during.items[i].sample) &&
            during.items[i].span.end_ns < span.end_ns)
            return (struct span){MAX(during.items[i].span.end_ns, span.start_ns), span.end_ns};
    return span;
}

/* Returns whether the waker has sums that may or may not be from that time. */
static bool add_activities(struct watching *watching, const struct holding *holding) {
    const struct thread_history *thread = history_thread(watching->history, holding->tid);
    struct span span = holding->part.span;
    if (watching->cause->has_queue && watching->cause->wakers.items->link == LINK_WAKER)
        span = span_of_last_job(&thread->track, span);
    episode_list during = track_during(&thread->track, span);
    struct sampler sampler = {0};
    if (during.count > watching->records_max)
        sampler.interval = span_length_ns(span) / NS_PER_US / watching->records_max;
    double room = room_for_sampled(&during, span);
    VECTOR_FOREACH(episode, &during) {
        uint64_t own_us = episode_weight_in(episode, span);
        own_us = is_sampled_wait(episode) ? (uint64_t)(room * (double)own_us) : own_us;
        if ((own_us = sampler_take(&sampler, own_us)))
            add_activity(watching, episode, own_us, holding->part);
    }
    bool unsure = false;
    VECTOR_FOREACH(sum, &thread->sums) {
        int64_t overlap_ns = span_overlap_ns(sum->span, span);
        if (overlap_ns >= span_length_ns(sum->span) - span_length_ns(sum->span) / 10)
            add_activity(watching, sum, episode_weight_in(sum, span), holding->part);
        else
            unsure |= overlap_ns > 0;
    }
    return unsure;
}

static int heavier_activity_first(const void *left, const void *right) {
    const struct activity *a = left, *b = right;
    return COMPARE(b->breakdown.total, a->breakdown.total) ?: COMPARE(a->key, b->key);
}

static void activities_clear(struct cause *cause) {
    VECTOR_FOREACH(activity, &cause->activities) {
        breakdown_clear(&activity->breakdown);
        VECTOR_FREE(&activity->parts);
    }
    VECTOR_FREE(&cause->activities);
    cause->activity_share = (struct share){0};
}

/* Find what the waker did during the holdings, or else why that is not known. */
static enum doubt watch(struct cause *cause, struct history *history, const holding_list *holdings,
                        bool are_steady) {
    struct watching watching = {.history = history, .cause = cause};
    watching.records_max = MAX(WAKER_RECORDS_MAX / holdings->count, WAKER_RECORDS_MIN);
    AUTO_TABLE doubts = {0};
    VECTOR_FOREACH(holding, holdings) {
        enum doubt doubt = are_steady ? DOUBT_NONE : doubt_about(holding->part);
        if (!doubt)
            doubt = holding->tid && add_activities(&watching, holding) ? DOUBT_NO_TIMES
                                                                       : DOUBT_FEW_RECORDS;
        weights_add(&doubts, doubt, holding->part.weight_us);
    }
    TABLE_FOREACH(seen, &watching.seen_us)
        estimate_add(&cause->activity_share.whole,
                     ((const struct episode *)(uintptr_t)seen->key)->sample, seen->number);
    table_clear(&watching.positions);
    table_clear(&watching.seen_us);

    enum doubt likely = weights_heaviest(&doubts);
    VECTOR_SORT(&cause->activities, heavier_activity_first);
    double whole_us = (double)cause->wakers.items->breakdown.total,
           seen_us = (double)watching.total_us;
    double first_us =
        cause->activities.count ? (double)cause->activities.items->breakdown.total : 0;
    bool speaks_for_all =
        seen_us >= SEEN_ALL_SHARE * whole_us ||
        (likely == DOUBT_FEW_RECORDS && cause->activity_share.whole.total >= SEEN_ENOUGH_US);
    if (first_us <= 0 || (!speaks_for_all && seen_us <= whole_us / 2 && first_us <= whole_us / 3)) {
        activities_clear(cause);
        return likely ?: DOUBT_FEW_RECORDS;
    }
    cause->activity_share.fraction = first_us / (speaks_for_all ? seen_us : whole_us);
    return DOUBT_NONE;
}

/* Each waking thread's holdings as one, if one waiter's fill most of that time. Returns the largest
 * share that they leave free. */
static double join_steady(const holding_list *holdings, holding_list *joined) {
    AUTO_TABLE positions = {0};
    AUTO_TABLE by_pair = {0};
    AUTO_TABLE most_us = {0};
    VECTOR_FOREACH(holding, holdings) {
        struct awaited part = holding->part;
        struct holding fresh = {holding->tid, {part.wait, part.span, 0}};
        struct awaited *whole = &VECTOR_FOR_KEY(joined, &positions, holding->tid, fresh)->part;
        whole->span = span_union(whole->span, part.span);
        whole->weight_us += part.weight_us;
        uint32_t waiter = sample_tid(part.wait->profile, part.wait->sample);
        uint64_t pair_us = table_insert(&by_pair, (uint64_t)waiter << 32 | holding->tid)->number +=
            waiter ? part.weight_us : 0;
        struct table_entry *most = table_insert(&most_us, holding->tid);
        most->number = MAX(most->number, pair_us);
    }
    double least = 1;
    VECTOR_FOREACH(whole, joined) {
        double filled = (double)table_number(&most_us, whole->tid) * NS_PER_US /
                        (double)MAX(span_length_ns(whole->part.span), STEADY_MIN_NS);
        if (filled >= STEADY_SHARE)
            least = MIN(least, filled);
        else
            whole->tid = 0;
    }
    VECTOR_RETAIN(whole, joined, whole->tid);
    return 1 - least;
}

static void find_activities(struct cause *cause, struct history *history) {
    const holding_list *holdings = &cause->wakers.items->holdings;
    cause->doubt = watch(cause, history, holdings, false);
    if (!cause->doubt || estimate_has_few_samples(&cause->share.whole))
        return;
    /* Steady waits need no times. If a thread waited for nine tenths of its time, then more than
     * half of anything that took over a fifth of its waker's time happened during the waits. */
    AUTO_VECTOR holding_list steady = {0};
    double free_share = join_steady(holdings, &steady);
    if (steady.count && !watch(cause, history, &steady, true) &&
        cause->activity_share.fraction > 2 * free_share)
        cause->doubt = DOUBT_NONE;
    else
        activities_clear(cause);
}

struct cause cause_find(struct history *history, const awaited_list *waits) {
    struct cause cause = {0};
    AUTO_VECTOR awaited_list requests = requests_join(history, waits);
    uint64_t unknown_us = group_by_waker(&cause, history, &requests);
    const struct waker *waker = cause.wakers.items;
    if (!waker || cause.woken_us < unknown_us / (WOKEN_PARTS - 1)) {
        cause_clear(&cause);
        return (struct cause){.doubt = DOUBT_NO_WAKER};
    }
    cause.share.fraction = (double)waker->breakdown.total / (double)MAX(cause.woken_us, 1);
    cause.peers = is_among_the_waiters(waker, waits);
    /* What a thread did until it let another go on is not why that one was stopped. */
    if (waker->link <= LINK_OWNER && waits->items->wait->sample->reason != REASON_STOPPED)
        find_activities(&cause, history);
    /* A thread of Go's that was idle had nothing to do with the goroutine that it then ran. */
    if (cause.activities.count &&
        sample_is_of_idle_go_thread(history->profile,
                                    cause.activities.items->parts.items->wait->sample)) {
        activities_clear(&cause);
        cause.doubt = DOUBT_GOROUTINE;
    }
    return cause;
}

void cause_clear(struct cause *cause) {
    VECTOR_FOREACH(waker, &cause->wakers) {
        breakdown_clear(&waker->breakdown);
        VECTOR_FREE(&waker->holdings);
    }
    VECTOR_FREE(&cause->wakers);
    activities_clear(cause);
}
