#include "naming/raw_window.h"

#include <string.h>
#include <xxhash.h>

#include "base/units.h"

void tally_free(struct tally *tally) {
    if (!tally)
        return;
    VECTOR_FREE(&tally->rows);
    VECTOR_FREE(&tally->counters);
    table_clear(&tally->row_numbers);
    table_clear(&tally->counter_numbers);
    free(tally);
}

struct tally *tally_copy(const struct tally *tally) {
    struct tally *copy = NEW(struct tally);
    copy->window = tally->window;
    memcpy(copy->lost, tally->lost, sizeof(copy->lost));
    VECTOR_FOREACH(row, &tally->rows) {
        tally_add(copy, row);
    }
    VECTOR_FOREACH(counters, &tally->counters) {
        memcpy(tally_counters(copy, counters->thread), counters->values, sizeof(counters->values));
    }
    return copy;
}

void tally_add(struct tally *tally, const struct tally_row *row) {
    uint64_t hash = XXH3_64bits_withSeed(&row->key, sizeof(row->key), row->sleep ^ row->unfinished);
    struct table_entry *entry = table_insert(&tally->row_numbers, hash);
    if (!entry->number) {
        VECTOR_PUSH(&tally->rows, *row);
        entry->number = tally->rows.count;
        return;
    }
    struct count_value *value = &tally->rows.items[entry->number - 1].value;
    value->total += row->value.total;
    value->events += row->value.events;
    value->events_variance += row->value.events_variance;
    value->records += row->value.records;
    if (row->value.longest_ns > value->longest_ns) {
        value->longest_ns = row->value.longest_ns;
        value->longest_start = row->value.longest_start;
    }
}

uint64_t *tally_counters(struct tally *tally, uint64_t thread) {
    struct table_entry *entry = table_insert(&tally->counter_numbers, thread);
    if (!entry->number) {
        VECTOR_PUSH(&tally->counters, (struct tally_counters){.thread = thread});
        entry->number = tally->counters.count;
    }
    return tally->counters.items[entry->number - 1].values;
}

void tally_note_wait_level(struct tally *tally, unsigned level) {
    uint64_t threshold_us = (WAIT_THRESHOLD_NS << level) / NS_PER_US;
    tally->window.threshold_us = MAX(tally->window.threshold_us, threshold_us);
}
