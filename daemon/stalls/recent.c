#include "stalls/recent.h"

#include "base/units.h"

/* So much is kept before the window that is searched, but no more windows than this. */
#define RECENT_NS (10 * NS_PER_S)
#define WINDOWS_MAX 32

static void forget_threads(struct recent *recent) {
    TABLE_FOREACH(entry, &recent->threads)
        VECTOR_FREE(&((struct recent_thread *)entry->pointer)->track);
    table_free_values(&recent->threads);
}

static void drop(struct recent *recent, size_t index) {
    struct recent_window *window = VECTOR_AT(&recent->windows, index);
    profile_free(window->profile);
    table_clear(&window->latest);
    table_clear(&window->counters);
    free(window->earlier);
    free(window->stored);
    stack_keys_clear(&window->keys);
    VECTOR_FREE(&window->running);
    VECTOR_REMOVE(&recent->windows, index, 1);
}

void recent_add(struct recent *recent, struct profile *profile) {
    /* After a step of the clock, the earlier windows' times say nothing about this one's. */
    while (recent->windows.count && recent_span(recent).end_ns != profile->windows.items->start_ns)
        drop(recent, 0);
    size_t count = profile->samples.count;
    struct recent_window window = {.profile = profile,
                                   .record_count = count,
                                   .earlier = xcalloc(count, sizeof(*window.earlier)),
                                   .stored = xcalloc(count, sizeof(*window.stored))};
    table_reserve(&window.latest, profile->counters.count);
    table_reserve(&window.counters, profile->counters.count);
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (!recent_is_indexed(profile, sample))
            continue;
        struct table_entry *latest = table_insert(&window.latest, sample_tid(profile, sample));
        window.earlier[i] = latest->number;
        latest->number = i + 1;
    }
    /* A thread that was renamed has two rows, and the counts are nearly all in one. */
    for (size_t i = 0; i < profile->counters.count; i++)
        table_insert(&window.counters,
                     profile->threads.items[profile->counters.items[i].thread].tid)
            ->number = i + 1;
    VECTOR_PUSH(&recent->windows, window);
}

void recent_drop_newest(struct recent *recent) {
    forget_threads(recent);
    drop(recent, recent->windows.count - 1);
}

void recent_expire(struct recent *recent) {
    forget_threads(recent);
    while (
        recent->windows.count > WINDOWS_MAX ||
        (recent->windows.count > 1 &&
         recent_span(recent).end_ns - recent->windows.items[1].profile->windows.items->start_ns >=
             RECENT_NS - RECENT_NS / 10))
        drop(recent, 0);
    VECTOR_FOREACH(window, &recent->windows) {
        stack_keys_clear(&window->keys);
        VECTOR_FREE(&window->running);
    }
}

void recent_clear(struct recent *recent) {
    while (recent->windows.count)
        recent_drop_newest(recent);
    VECTOR_FREE(&recent->windows);
}

struct span recent_span(const struct recent *recent) {
    return (struct span){VECTOR_AT(&recent->windows, 0)->profile->windows.items->start_ns,
                         recent_newest(recent)->profile->windows.items->end_ns};
}

struct recent_thread recent_counters(const struct recent *recent, uint32_t tid) {
    struct recent_thread thread = {.tid = tid};
    VECTOR_FOREACH(window, &recent->windows) {
        size_t number = table_number(&window->counters, tid);
        if (!number)
            continue;
        const uint64_t *values = window->profile->counters.items[number - 1].values;
        uint64_t run_us = values[THREAD_USER_US] + values[THREAD_SYSTEM_US];
        thread.run_us += run_us;
        thread.observed_us += run_us + values[THREAD_RUNNABLE_US] + values[THREAD_BLOCKED_US];
        thread.sleeps += values[THREAD_VOLUNTARY_SWITCHES];
        thread.preemptions += values[THREAD_INVOLUNTARY_SWITCHES];
    }
    return thread;
}

const struct recent_thread *recent_thread(struct recent *recent, uint32_t tid) {
    struct table_entry *entry = table_insert(&recent->threads, tid);
    if (entry->pointer)
        return entry->pointer;
    struct recent_thread *thread = entry->pointer = NEW(struct recent_thread);
    *thread = recent_counters(recent, tid);
    VECTOR_FOREACH(window, &recent->windows)
        for (size_t at = table_number(&window->latest, tid); at; at = window->earlier[at - 1])
            track_add(&thread->track, window->profile, &window->profile->samples.items[at - 1]);
    track_finish(&thread->track);
    return thread;
}

struct recent_window *recent_window_of(const struct recent *recent, const struct profile *profile) {
    struct recent_window *window = recent_newest(recent);
    while (window->profile != profile)
        window--;
    return window;
}

const uint64_t *recent_stack_keys(const struct recent *recent, const struct profile *profile) {
    struct stack_keys *keys = &recent_window_of(recent, profile)->keys;
    if (!keys->stacks.count)
        stack_keys_make(keys, profile, &(struct selection){0});
    return keys->stacks.items;
}

static int earlier_first(const void *a, const void *b, void *context) {
    const struct sample *samples = context;
    return COMPARE(samples[*(const uint32_t *)a].longest_start_ns,
                   samples[*(const uint32_t *)b].longest_start_ns);
}

static size_t first_from(const struct recent_window *window, int64_t start_ns) {
    const struct sample *samples = window->profile->samples.items;
    return FIRST_WHERE(i, window->running.count,
                       samples[window->running.items[i]].longest_start_ns >= start_ns);
}

index_map recent_running_during(struct recent_window *window, struct span span) {
    struct sample *samples = window->profile->samples.items;
    index_map *running = &window->running;
    if (!running->items) {
        VECTOR_RESERVE(running, 1);
        for (uint32_t i = 0; i < window->record_count; i++)
            if (samples[i].kind == KIND_CPU && samples[i].timed)
                VECTOR_PUSH(running, i);
        qsort_r(running->items, running->count, sizeof(*running->items), earlier_first, samples);
    }
    size_t first = first_from(window, span.start_ns), end = first_from(window, span.end_ns);
    return (index_map){.items = running->items + first, .count = MAX(end, first) - first};
}
