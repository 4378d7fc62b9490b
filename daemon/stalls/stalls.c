#include "stalls/stalls.h"

#include "stalls/search.h"

struct stall_finder {
    struct recent recent;
    stall_list open;
    struct table open_positions;
};

struct stall_finder *stall_finder_new(void) {
    return NEW(struct stall_finder);
}

void stall_finder_free(struct stall_finder *finder) {
    if (!finder)
        return;
    recent_clear(&finder->recent);
    VECTOR_FREE(&finder->open);
    table_clear(&finder->open_positions);
    free(finder);
}

static void keep_open_stalls(struct stall_finder *finder, const stall_list *found) {
    finder->open.count = 0;
    table_clear(&finder->open_positions);
    VECTOR_FOREACH(stall, found)
        if (stall->ongoing)
            *VECTOR_FOR_KEY(&finder->open, &finder->open_positions,
                            stall_key(stall->tid, stall->type), *stall) = *stall;
}

static void search_threads(struct search *search) {
    const struct recent_window *newest = recent_newest(search->recent);
    int64_t known_since_ns = recent_span(search->recent).start_ns - NS_PER_MS;
    for (size_t i = 0; i < newest->record_count; i++) {
        const struct sample *sample = &newest->profile->samples.items[i];
        uint32_t tid = sample_tid(newest->profile, sample);
        /* Each thread once, at its first record. Most have slept since before the recent windows.
         */
        if (!recent_is_indexed(newest->profile, sample) || newest->earlier[i] ||
            (sample->unfinished && sample_is_blocked(sample) &&
             sample->longest_start_ns < known_since_ns &&
             !table_find(search->open_positions, stall_key(tid, STALL_BLOCKED))))
            continue;
        search_blocked(search, tid);
        search_queued(search, tid);
        search_runs(search, tid);
    }
}

void stall_finder_search(struct stall_finder *finder, struct profile *profile,
                         enum window_use use) {
    struct window *window = profile->windows.items;
    recent_add(&finder->recent, profile_share(profile));
    struct search search = {&finder->recent,
                            {window->start_ns, window->end_ns},
                            use == WINDOW_LAST,
                            &finder->open,
                            .open_positions = &finder->open_positions};
    search_threads(&search);
    search_held_up(&search);

    /* Episodes point at the profile's samples, so those are added last. */
    AUTO_VECTOR sample_vector samples = {0};
    window->stalls_dropped = stalls_to_samples(&search, &samples);
    VECTOR_FOREACH(sample, &samples)
        profile_add_sample(profile, sample);
    if (samples.count) {
        window->parts |= PART_STALLS;
        window->recorded_parts |= PART_STALLS;
    }
    if (use == WINDOW_LAST) {
        recent_drop_newest(&finder->recent);
    } else {
        keep_open_stalls(finder, &search.found);
        recent_expire(&finder->recent);
    }
    VECTOR_FREE(&search.found);
    table_clear(&search.latest);
}
