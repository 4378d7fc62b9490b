#include "naming/raw_window.h"

#include <string.h>
#include <xxhash.h>

#include "base/units.h"

void raw_window_free(struct raw_window *raw) {
    if (!raw)
        return;
    VECTOR_FREE(&raw->samples);
    VECTOR_FREE(&raw->counters);
    table_clear(&raw->sample_numbers);
    table_clear(&raw->counter_numbers);
    free(raw);
}

struct raw_window *raw_window_copy(const struct raw_window *raw) {
    struct raw_window *copy = NEW(struct raw_window);
    copy->window = raw->window;
    memcpy(copy->lost, raw->lost, sizeof(copy->lost));
    VECTOR_FOREACH(sample, &raw->samples)
        raw_window_add(copy, sample);
    VECTOR_FOREACH(counters, &raw->counters) {
        memcpy(raw_window_counters(copy, counters->thread), counters->values,
               sizeof(counters->values));
    }
    return copy;
}

void raw_window_add(struct raw_window *raw, const struct raw_sample *sample) {
    uint64_t hash =
        XXH3_64bits_withSeed(&sample->key, sizeof(sample->key), sample->sleep ^ sample->unfinished);
    struct table_entry *entry = table_insert(&raw->sample_numbers, hash);
    if (!entry->number) {
        VECTOR_PUSH(&raw->samples, *sample);
        entry->number = raw->samples.count;
        return;
    }
    struct count_value *value = &raw->samples.items[entry->number - 1].value;
    value->total += sample->value.total;
    value->events += sample->value.events;
    value->events_variance += sample->value.events_variance;
    value->records += sample->value.records;
    if (sample->value.longest_ns > value->longest_ns) {
        value->longest_ns = sample->value.longest_ns;
        value->longest_start = sample->value.longest_start;
    }
}

uint64_t *raw_window_counters(struct raw_window *raw, uint64_t thread) {
    struct raw_counters zeroes = {.thread = thread};
    return VECTOR_FOR_KEY(&raw->counters, &raw->counter_numbers, thread, zeroes)->values;
}

void raw_window_note_wait_level(struct raw_window *raw, unsigned level) {
    uint64_t threshold_us = (WAIT_THRESHOLD_NS << level) / NS_PER_US;
    raw->window.threshold_us = MAX(raw->window.threshold_us, threshold_us);
}
