#include "client/analysis/waits/targets.h"

#include "client/analysis/waits/breakdown.h"

target_list targets_rank(const struct table *weights, const struct profile *profile,
                         struct arena *arena) {
    double whole = 0;
    TABLE_FOREACH(entry, weights)
        whole += (double)entry->number;
    target_list targets = {0};
    AUTO_FREE struct table_entry *sorted = weights_sorted(weights);
    for (size_t i = 0; i < weights->count && targets.count < TARGETS_LISTED; i++)
        if (sorted[i].key)
            VECTOR_PUSH(&targets, (struct target_share){string_copy(arena, profile, sorted[i].key),
                                                        (double)sorted[i].number / whole});
    arena_adopt(arena, targets.items);
    return targets;
}

target_list targets_of_waits(const awaited_list *waits, struct arena *arena) {
    if (!waits->count)
        return (target_list){0};
    const struct profile *profile = waits->items->wait->profile;
    AUTO_TABLE weights = {0};
    VECTOR_FOREACH(part, waits)
        weights_add(&weights, sample_labels(profile, part->wait->sample)->target, part->weight_us);
    return targets_rank(&weights, profile, arena);
}
