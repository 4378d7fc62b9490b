#include "client/analysis/waits/time_split.h"

#define IDLE_PARTS 100

struct table active_times(const struct profile *whole, const wait_list *waits,
                          const struct profile *selected) {
    struct table active = {0};
    VECTOR_FOREACH(sample, &whole->samples)
        if (!reason_is_idle(sample->reason))
            weights_add(&active, sample_tid(whole, sample), sample->total);
    VECTOR_FOREACH(wait, waits)
        if (reason_is_idle(wait->reason) && !wait->idle && !wait_is_of_goroutines(wait))
            TABLE_FOREACH(thread, &wait->breakdown.threads)
                weights_add(&active, selected->threads.items[thread->key].tid, thread->number);
    return active;
}

struct table idle_tids(const struct profile *whole, const struct table *active) {
    struct table idle = {0};
    if (!active->count)
        return idle;
    AUTO_TABLE totals = {0};
    VECTOR_FOREACH(sample, &whole->samples)
        weights_add(&totals, sample_tid(whole, sample), sample->total);
    TABLE_FOREACH(total, &totals)
        weights_add(&idle, total->key, !table_find(active, total->key));

    uint64_t spare_us = 0;
    TABLE_FOREACH(thread, active)
        spare_us += thread->number;
    spare_us /= IDLE_PARTS;
    AUTO_FREE struct table_entry *sorted = weights_sorted(active);
    for (size_t i = active->count; i-- && sorted[i].number < spare_us;)
        if (sorted[i].number < table_number(&totals, sorted[i].key) / IDLE_PARTS) {
            spare_us -= sorted[i].number;
            weights_add(&idle, sorted[i].key, 1);
        }
    return idle;
}

struct time_split time_split_of(const struct profile *whole, const struct table *left_out,
                                struct arena *arena) {
    struct time_split split = {0};
    AUTO_BREAKDOWN all = {0};
    AUTO_TABLE reasons = {0};
    VECTOR_FOREACH(sample, &whole->samples) {
        if (table_find(left_out, sample_tid(whole, sample)))
            continue;
        breakdown_add(&all, sample->thread, 0, sample->total);
        if (sample->kind == KIND_CPU)
            split.running += sample->total;
        else
            weights_add(&reasons, sample->reason ?: REASON_OTHER, sample->total);
        split.runnable += reason_is_runnable(sample->reason) ? sample->total : 0;
    }
    split.blocked = all.total - split.running - split.runnable;
    split.threads = breakdown_threads(&all, whole, arena);
    AUTO_FREE struct table_entry *sorted = weights_sorted(&reasons);
    for (size_t i = 0; i < reasons.count; i++)
        VECTOR_PUSH(&split.reasons, (struct reason_total){sorted[i].key, sorted[i].number});
    arena_adopt(arena, split.reasons.items);
    return split;
}
