#include "client/analysis/waits/history.h"

#include "base/units.h"

static int ended_earlier_first(const void *left, const void *right) {
    const struct sample *const *a = left, *const *b = right;
    return COMPARE(sample_longest(*a).end_ns, sample_longest(*b).end_ns) ?: COMPARE(*a, *b);
}

struct history history_of(struct profile *profile, struct span range) {
    struct history history = {range, profile, .excerpts.profile = profile};
    history.earlier = xcalloc(profile->samples.count, sizeof(*history.earlier));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (sample->timed && !sample_time_is_sane(sample))
            continue;
        bool is_rival = sample_labels(profile, sample)->role == ROLE_RIVAL;
        struct table_entry *latest = table_insert(
            &history.latest, profile->threads.items[is_rival ? sample->waker : sample->thread].tid);
        history.earlier[i] = latest->number;
        latest->number = i + 1;
        if (sample->reason == REASON_LOCK && sample->timed && sample->waker &&
            sample->longest_us >= FOLLOWED_WAIT_MIN_NS / NS_PER_US)
            VECTOR_PUSH(&history.lock_waits, sample);
    }
    VECTOR_SORT(&history.lock_waits, ended_earlier_first);
    return history;
}

void history_clear(struct history *history) {
    TABLE_FOREACH(entry, &history->threads) {
        struct thread_history *thread = entry->pointer;
        VECTOR_FREE(&thread->track);
        VECTOR_FREE(&thread->sums);
        VECTOR_FREE(&thread->rivals);
    }
    table_free_values(&history->threads);
    table_clear(&history->latest);
    free(history->earlier);
    VECTOR_FREE(&history->lock_waits);
    excerpts_clear(&history->excerpts);
    profile_free(history->profile);
}

const struct thread_history *history_thread(struct history *history, uint32_t tid) {
    struct table_entry *entry = table_insert(&history->threads, tid);
    if (entry->pointer)
        return entry->pointer;
    struct thread_history *thread = entry->pointer = NEW(struct thread_history);
    const struct profile *profile = history->profile;
    for (size_t at = table_number(&history->latest, tid); at; at = history->earlier[at - 1]) {
        const struct sample *sample = &profile->samples.items[at - 1];
        enum stall_role role = sample_labels(profile, sample)->role;
        if (role == ROLE_RIVAL) {
            track_add(&thread->rivals, profile, sample);
            continue;
        }
        thread->thread = thread->thread ?: sample->thread;
        /* A run that is a stall has its samples beside it. Threads that were merged have no order.
         */
        if (sample->reason || !role)
            track_add(sample->timed && tid ? &thread->track : &thread->sums, profile, sample);
    }
    track_finish(&thread->track);
    return thread;
}

const struct episode *history_episode(struct history *history, const struct sample *sample) {
    const struct thread_history *thread =
        history_thread(history, sample_tid(history->profile, sample));
    struct span span = sample_extent(history->profile, sample);
    episode_list during =
        track_during(&thread->track, (struct span){span.start_ns, span.start_ns + 1});
    VECTOR_FOREACH(episode, &during)
        if (episode->sample == sample)
            return episode;
    return NULL;
}
