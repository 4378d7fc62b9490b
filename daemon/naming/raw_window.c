#include "naming/raw_window.h"

#include <string.h>
#include <xxhash.h>

#include "base/units.h"

/* Further records keep their weights, and lose their times. */
#define TIMES_MAX (1 << 20)

void raw_window_free(struct raw_window *raw) {
    if (!raw)
        return;
    VECTOR_FREE(&raw->samples);
    VECTOR_FREE(&raw->times);
    VECTOR_FREE(&raw->counters);
    VECTOR_FREE(&raw->events);
    VECTOR_FREE(&raw->goroutines);
    VECTOR_FREE(&raw->briefs);
    table_clear(&raw->brief_numbers);
    table_clear(&raw->event_notes);
    table_clear(&raw->sample_numbers);
    table_clear(&raw->counter_numbers);
    free(raw);
}

static void table_add_all(struct table *into, const struct table *from) {
    table_reserve(into, from->count);
    TABLE_FOREACH(entry, from)
        table_insert(into, entry->key)->number = entry->number;
}

struct raw_window *raw_window_copy(const struct raw_window *raw) {
    struct raw_window *copy = NEW(struct raw_window);
    copy->window = raw->window;
    memcpy(copy->lost, raw->lost, sizeof(copy->lost));
    table_reserve(&copy->sample_numbers, raw->samples.count);
    table_reserve(&copy->counter_numbers, raw->counters.count);
    VECTOR_FOREACH(sample, &raw->samples)
        raw_window_add(copy, sample, raw->times.items);
    VECTOR_FOREACH(counters, &raw->counters)
        *raw_window_counters(copy, counters->thread) = *counters;
    VECTOR_FOREACH(event, &raw->events)
        VECTOR_PUSH(&copy->events, *event);
    VECTOR_FOREACH(parked, &raw->goroutines)
        VECTOR_PUSH(&copy->goroutines, *parked);
    VECTOR_FOREACH(brief, &raw->briefs)
        VECTOR_PUSH(&copy->briefs, *brief);
    table_add_all(&copy->brief_numbers, &raw->brief_numbers);
    table_add_all(&copy->event_notes, &raw->event_notes);
    return copy;
}

static void add_times(struct raw_window *raw, struct count_value *sum,
                      const struct count_value *added, const struct count_time *log) {
    uint32_t at = added->last_time;
    for (uint32_t left = added->records; at && left && raw->times.count < TIMES_MAX; left--) {
        struct count_time time = log[at - 1];
        at = time.previous;
        time.previous = sum->last_time;
        VECTOR_PUSH(&raw->times, time);
        sum->last_time = raw->times.count;
    }
}

void raw_window_add(struct raw_window *raw, const struct raw_sample *sample,
                    const struct count_time *log) {
    uint64_t hash =
        XXH3_64bits_withSeed(&sample->key, sizeof(sample->key), sample->sleep ^ sample->unfinished);
    struct table_entry *entry = table_insert(&raw->sample_numbers, hash);
    if (!entry->number) {
        VECTOR_PUSH(&raw->samples, *sample);
        entry->number = raw->samples.count;
        raw->samples.items[entry->number - 1].value = (struct count_value){0};
    }
    struct count_value *value = &raw->samples.items[entry->number - 1].value;
    value->total += sample->value.total;
    value->events += sample->value.events;
    value->events_variance += sample->value.events_variance;
    value->records += sample->value.records;
    add_times(raw, value, &sample->value, log);
    if (sample->value.longest_ns > value->longest_ns || !value->longest_start) {
        value->longest_ns = sample->value.longest_ns;
        value->longest_start = sample->value.longest_start;
    }
}

struct raw_counters *raw_window_counters(struct raw_window *raw, uint64_t thread) {
    struct raw_counters zeroes = {.thread = thread};
    return VECTOR_FOR_KEY(&raw->counters, &raw->counter_numbers, thread, zeroes);
}

void raw_window_note_wait_level(struct raw_window *raw, unsigned level) {
    uint64_t threshold_us = (WAIT_THRESHOLD_NS << level) / NS_PER_US;
    raw->window.threshold_us = MAX(raw->window.threshold_us, threshold_us);
}
