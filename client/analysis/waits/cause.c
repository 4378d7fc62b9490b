#include "client/analysis/waits/cause.h"

#include <math.h>
#include <string.h>

#define SUSPECTS_EXAMINED 12
/* A holder is brief if it had less than this part of the longest holder's time. */
#define BRIEF_PARTS 20
/* A suspect's work may fall short by so many standard errors, but not to this part of the waits. */
#define ERRORS 3
#define TRIFLE_PARTS 8

/* The waits that one thread ended in one window. */
struct moment {
    uint64_t blamed_us;
    struct span extent;
};

struct inquiry {
    struct scene *scene;
    const struct table *followed;
    bool of_lock;
    struct table waiters; /* tids */
    /* By span: the most that any one thread waited, which is how long the cause must have lasted.
     */
    struct table stalls;
    uint64_t stall_us;
};

static uint64_t moment_key(uint32_t span, uint32_t tid) {
    return (uint64_t)span << 32 | tid;
}

static void inquiry_measure(struct inquiry *inquiry, const sample_list *waits) {
    AUTO_TABLE totals = {0};
    VECTOR_FOREACH(wait, waits) {
        uint32_t tid = scene_thread(inquiry->scene, (*wait)->thread)->tid;
        weights_add(&inquiry->waiters, tid, 1);
        weights_add(&totals, moment_key((*wait)->span, tid), (*wait)->total);
    }
    TABLE_FOREACH(total, &totals) {
        uint64_t known = table_number(&inquiry->stalls, total->key >> 32);
        uint64_t more = MAX(total->number, known) - known;
        weights_add(&inquiry->stalls, total->key >> 32, more);
        inquiry->stall_us += more;
    }
}

/* A thread that is woken by the one before it in a queue waits for what that one waited for. So the
 * waits for a lock are joined by their wakers' in the same place and windows. */
static sample_list with_those_ahead(struct scene *scene, const sample_list *waits) {
    sample_list queue = {0};
    AUTO_TABLE tids = {0};
    AUTO_TABLE spans = {0};
    VECTOR_FOREACH(wait, waits) {
        VECTOR_PUSH(&queue, *wait);
        weights_add(&tids, scene_thread(scene, (*wait)->thread)->tid, 1);
        weights_add(&spans, (*wait)->span, 1);
    }
    uint64_t key = excerpt_key(&scene->excerpts, waits->items[0]);
    for (size_t i = 0; waits->items[0]->reason == REASON_LOCK && i < queue.count; i++) {
        const struct sample *ending = scene_ending(scene, queue.items[i]);
        uint32_t tid = ending && ending->waker ? scene_thread(scene, ending->waker)->tid : 0;
        if (!tid || table_insert(&tids, tid)->number++)
            continue;
        sample_list own = scene_samples(scene, tid);
        VECTOR_FOREACH(sample, &own)
            if (table_find(&spans, (*sample)->span) &&
                excerpt_key(&scene->excerpts, *sample) == key)
                VECTOR_PUSH(&queue, *sample);
    }
    return queue;
}

/* Suspects */

static enum link waker_link(const struct scene *scene, uint32_t waker) {
    const struct thread *thread = scene_thread(scene, waker);
    const char *comm = profile_string(scene->profile, thread->comm);
    if (thread->tid)
        return LINK_WAKER;
    if (strcmp(comm, WAKER_TIMER) == 0)
        return LINK_TIMER;
    return strcmp(comm, WAKER_INTERRUPT) == 0 ? LINK_INTERRUPT : LINK_OUTSIDE;
}

static void suspect_blame(struct suspect *suspect, const struct scene *scene,
                          const struct sample *wait, uint32_t thread, uint32_t stack) {
    crowd_add(&suspect->crowd, thread, stack, wait->total);
    estimate_add(&suspect->ended, wait, wait->total);
    struct span extent = scene_extent(scene, wait);
    struct table_entry *entry =
        table_insert(&suspect->moments, moment_key(wait->span, scene_thread(scene, thread)->tid));
    struct moment *moment = entry->pointer =
        entry->pointer ?: xmemdup(&(struct moment){.extent = extent}, sizeof(*moment));
    moment->blamed_us += wait->total;
    moment->extent.start_ns = MIN(moment->extent.start_ns, extent.start_ns);
    moment->extent.end_ns = MAX(moment->extent.end_ns, extent.end_ns);
}

static struct suspect *suspect_for(struct verdict *verdict, struct table *positions, uint64_t key,
                                   enum link link) {
    if (!table_find(positions, key)) {
        VECTOR_PUSH(&verdict->suspects, (struct suspect){.link = link});
        table_insert(positions, key)->number = verdict->suspects.count;
    }
    return &verdict->suspects.items[table_number(positions, key) - 1];
}

static int more_blamed_first(const void *left, const void *right) {
    const struct suspect *a = left, *b = right;
    return COMPARE(b->crowd.total, a->crowd.total);
}

static void round_up_suspects(struct verdict *verdict, struct scene *scene,
                              const sample_list *waits) {
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(wait, waits) {
        const struct sample *ending = scene_ending(scene, *wait);
        if (ending && ending->waker) {
            uint64_t key = excerpt_waker_key(&scene->excerpts, ending);
            suspect_blame(suspect_for(verdict, &positions, key, waker_link(scene, ending->waker)),
                          scene, *wait, ending->waker, ending->waker_stack);
            estimate_add(&verdict->waits, *wait, (*wait)->total);
            continue;
        }
        uint32_t owner_tid = sample_labels(scene->profile, *wait)->owner_tid;
        sample_list owner = owner_tid ? scene_samples(scene, owner_tid) : (sample_list){0};
        if (!owner.count)
            continue;
        suspect_blame(suspect_for(verdict, &positions, owner_tid, LINK_OWNER), scene, *wait,
                      owner.items[owner.count - 1]->thread, 0);
        estimate_add(&verdict->waits, *wait, (*wait)->total);
    }
    VECTOR_SORT(&verdict->suspects, more_blamed_first);
}

/* Activities */

struct evidence {
    const struct sample *sample;
    uint64_t weight;
    uint32_t shared_node; /* the deepest that its stack has in common with the waker's */
    /* It waited for a CPU in the very call that wakes, where the woken thread preempts it. That
     * can delay the next waiter, but is no reason to look no further for what delayed this one. */
    bool after_waking;
};

typedef VECTOR(struct evidence) evidence_list;

/* A server that waits for these clients' next request is not what they are waiting for. */
static bool awaits_the_waiters(const struct inquiry *inquiry, const struct sample *sample) {
    if (!sample_is_blocked(sample) || sample->reason == REASON_LOCK)
        return false;
    const struct sample *ending = scene_ending(inquiry->scene, sample);
    return ending && ending->waker &&
           table_find(&inquiry->waiters, scene_thread(inquiry->scene, ending->waker)->tid);
}

/* How much of the sample can have been during the moment. */
static uint64_t weight_during(const struct scene *scene, const struct sample *sample,
                              const struct moment *moment) {
    struct span extent = scene_extent(scene, sample);
    int64_t start_ns = MAX(extent.start_ns, moment->extent.start_ns);
    int64_t end_ns = MIN(extent.end_ns, moment->extent.end_ns);
    return end_ns > start_ns ? MIN(sample->total, (uint64_t)(end_ns - start_ns) / NS_PER_US) : 0;
}

static evidence_list gather_evidence(const struct inquiry *inquiry, const struct suspect *suspect) {
    const struct scene *scene = inquiry->scene;
    const struct stack *nodes = scene->profile->stacks.items;
    AUTO_TABLE path = {0};
    uint32_t waking = weights_heaviest(&suspect->crowd.stacks);
    uint32_t call = profile_user_stack(scene->profile, waking);
    for (uint32_t node = waking; node; node = nodes[node].parent)
        weights_add(&path, node, 1);
    AUTO_TABLE tids = {0};
    TABLE_FOREACH(thread, &suspect->crowd.threads)
        weights_add(&tids, scene_thread(scene, thread->key)->tid, 1);

    evidence_list found = {0};
    TABLE_FOREACH(tid, &tids) {
        sample_list own = scene_samples(scene, tid->key);
        VECTOR_FOREACH(each, &own) {
            const struct sample *sample = *each;
            const struct moment *moment =
                table_pointer(&suspect->moments, moment_key(sample->span, tid->key));
            uint64_t weight = moment ? weight_during(scene, sample, moment) : 0;
            if (!weight || awaits_the_waiters(inquiry, sample))
                continue;
            uint32_t node = sample->stack;
            while (node && !table_find(&path, node))
                node = nodes[node].parent;
            bool after_waking = call && reason_is_runnable(sample->reason) &&
                                profile_user_stack(scene->profile, sample->stack) == call;
            VECTOR_PUSH(&found, (struct evidence){sample, weight, node, after_waking});
        }
    }
    return found;
}

/* Along one path, a deeper node has a higher index. */
static int deeper_first(const void *left, const void *right) {
    const struct evidence *a = left, *b = right;
    return COMPARE(b->shared_node, a->shared_node) ?: COMPARE(a->sample, b->sample);
}

static int heavier_activity_first(const void *left, const void *right) {
    const struct activity *a = left, *b = right;
    return COMPARE(b->crowd.total, a->crowd.total) ?: COMPARE(a->key, b->key);
}

/* Which lock a wait is for is not recorded, so any may be the one in question. */
static bool is_in_line(const struct inquiry *inquiry, const struct activity *activity) {
    return inquiry->of_lock && activity->samples.items[0]->reason == REASON_LOCK;
}

/* Whether the time taken is half of what is due, as far as samples can tell. A search for what
 * chance has left out would end in whatever the suspect does between its turns. */
static bool accounts_for(const struct suspect *suspect, uint64_t due_us,
                         const struct estimate *taken) {
    double half_us = (double)due_us / 2, scale = half_us / (double)MAX(suspect->ended.total, 1);
    double error_us = sqrt(scale * scale * suspect->ended.total_variance + taken->total_variance);
    return taken->total > due_us / TRIFLE_PARTS &&
           (double)taken->total + ERRORS * error_us > half_us;
}

/* Take the suspect's time from the function that woke the waiter outwards, until it is enough. */
static void suspect_examine(struct suspect *suspect, const struct inquiry *inquiry) {
    uint64_t due_us = 0;
    TABLE_FOREACH(entry, &suspect->moments)
        due_us += MIN(((const struct moment *)entry->pointer)->blamed_us,
                      table_number(&inquiry->stalls, entry->key >> 32));
    if (suspect->link > LINK_OWNER) {
        /* A timeout says nothing of who has a lock. */
        suspect->own_us = inquiry->of_lock && suspect->link == LINK_TIMER ? 0 : due_us;
        return;
    }

    AUTO_VECTOR evidence_list found = gather_evidence(inquiry, suspect);
    VECTOR_SORT(&found, deeper_first);
    AUTO_TABLE positions = {0};
    struct estimate taken = {0};
    VECTOR_FOREACH(evidence, &found) {
        if (taken.total && evidence->shared_node != evidence[-1].shared_node &&
            accounts_for(suspect, due_us, &taken))
            break;
        const struct sample *sample = evidence->sample;
        if (!evidence->after_waking)
            estimate_add(&taken, sample, evidence->weight);
        uint64_t key = excerpt_key(&inquiry->scene->excerpts, sample);
        if (sample_is_blocked(sample) && table_find(inquiry->followed, key))
            continue;
        if (!table_find(&positions, key)) {
            VECTOR_PUSH(&suspect->activities, (struct activity){.key = key});
            table_insert(&positions, key)->number = suspect->activities.count;
        }
        struct activity *activity = &suspect->activities.items[table_number(&positions, key) - 1];
        crowd_add(&activity->crowd, sample->thread, sample->stack, evidence->weight);
        VECTOR_PUSH(&activity->samples, sample);
        estimate_add(&activity->estimate, sample, evidence->weight);
        suspect->own_us += is_in_line(inquiry, activity) ? 0 : evidence->weight;
    }
    suspect->own_us = inquiry->of_lock ? MIN(suspect->own_us, due_us) : due_us;
    VECTOR_SORT(&suspect->activities, heavier_activity_first);
}

/* The verdict */

static uint64_t heaviest_activity_us(const struct suspect *suspect) {
    return suspect->activities.count ? suspect->activities.items[0].crowd.total : 0;
}

static void choose(struct verdict *verdict, const struct inquiry *inquiry) {
    struct suspect *worker = verdict->suspects.items, *waiter = NULL;
    uint64_t own_us = 0;
    for (size_t i = 0; i < MIN(verdict->suspects.count, SUSPECTS_EXAMINED); i++) {
        struct suspect *suspect = &verdict->suspects.items[i];
        suspect_examine(suspect, inquiry);
        own_us += suspect->own_us;
        if (suspect->own_us > worker->own_us)
            worker = suspect;
        if (heaviest_activity_us(suspect) > (waiter ? heaviest_activity_us(waiter) : 0))
            waiter = suspect;
    }
    /* If the holders' work does not account for the time, they were waiting for another lock. */
    bool worked = !inquiry->of_lock || !waiter || own_us >= inquiry->stall_us / 2 ||
                  worker->own_us >= heaviest_activity_us(waiter);
    verdict->suspect = worked ? worker : waiter;

    VECTOR_FOREACH(activity, &verdict->suspect->activities) {
        if (worked && is_in_line(inquiry, activity))
            continue;
        verdict->activity = verdict->activity ?: activity;
        estimate_merge(&verdict->work, &activity->estimate);
    }
    if (verdict->activity)
        verdict->activity_share =
            (double)verdict->activity->crowd.total / (double)verdict->work.total;
}

/* Of the threads that let go of a lock in one place, some had only taken their turn. */
static void acquit_the_brief(struct verdict *verdict, const struct scene *scene) {
    const struct crowd *busy = &verdict->activity->crowd;
    uint64_t least_us =
        table_number(&busy->threads, weights_heaviest(&busy->threads)) / BRIEF_PARTS;
    AUTO_TABLE guilty = {0};
    TABLE_FOREACH(thread, &busy->threads)
        if (thread->number >= least_us)
            weights_add(&guilty, scene_thread(scene, thread->key)->tid, 1);

    struct crowd *crowd = &verdict->suspect->crowd;
    AUTO_TABLE all = crowd->threads;
    *crowd = (struct crowd){.stacks = crowd->stacks};
    TABLE_FOREACH(thread, &all)
        if (table_find(&guilty, scene_thread(scene, thread->key)->tid)) {
            weights_add(&crowd->threads, thread->key, thread->number);
            crowd->total += thread->number;
        }
}

static uint64_t ended_by_us(const struct suspect *suspect, const struct scene *scene,
                            const struct table *tids) {
    uint64_t total = 0;
    TABLE_FOREACH(thread, &suspect->crowd.threads)
        if (table_find(tids, scene_thread(scene, thread->key)->tid))
            total += thread->number;
    return total;
}

static bool is_among_the_waiters(const struct suspect *suspect, const struct scene *scene,
                                 const sample_list *waits) {
    AUTO_TABLE tids = {0};
    VECTOR_FOREACH(wait, waits)
        weights_add(&tids, scene_thread(scene, (*wait)->thread)->tid, 1);
    uint64_t total = suspect->crowd.total;
    return suspect->crowd.threads.count > 1 &&
           ended_by_us(suspect, scene, &tids) > total - total / 10;
}

struct verdict verdict_reach(struct scene *scene, const sample_list *waits,
                             const struct table *followed) {
    struct verdict verdict = {0};
    if (!waits->count)
        return verdict;
    AUTO_VECTOR sample_list queue = with_those_ahead(scene, waits);
    round_up_suspects(&verdict, scene, &queue);
    if (!verdict.suspects.count)
        return verdict;
    struct inquiry inquiry = {scene, followed, .of_lock = waits->items[0]->reason == REASON_LOCK};
    inquiry_measure(&inquiry, &queue);
    choose(&verdict, &inquiry);

    uint64_t total = 0, by_waiters = 0;
    VECTOR_FOREACH(suspect, &verdict.suspects) {
        total += suspect->crowd.total;
        by_waiters += ended_by_us(suspect, scene, &inquiry.waiters);
    }
    if (inquiry.of_lock && verdict.activity)
        acquit_the_brief(&verdict, scene);
    uint64_t chosen = verdict.suspect->crowd.total;
    by_waiters -= ended_by_us(verdict.suspect, scene, &inquiry.waiters);
    verdict.share = (double)chosen / (double)MAX(total, 1);
    verdict.handed_on = verdict.share < 0.9 && by_waiters > (total - chosen) / 2;
    verdict.peers = is_among_the_waiters(verdict.suspect, scene, waits);
    table_clear(&inquiry.waiters);
    table_clear(&inquiry.stalls);
    return verdict;
}

void verdict_clear(struct verdict *verdict) {
    VECTOR_FOREACH(suspect, &verdict->suspects) {
        VECTOR_FOREACH(activity, &suspect->activities) {
            crowd_clear(&activity->crowd);
            VECTOR_FREE(&activity->samples);
        }
        VECTOR_FREE(&suspect->activities);
        crowd_clear(&suspect->crowd);
        table_free_values(&suspect->moments);
    }
    VECTOR_FREE(&verdict->suspects);
}
