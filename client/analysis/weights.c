#include "client/analysis/weights.h"

static int heavier_first(const void *left, const void *right) {
    const struct table_entry *a = left, *b = right;
    return COMPARE(b->number, a->number) ?: COMPARE(a->key, b->key);
}

uint64_t weights_heaviest(const struct table *weights) {
    struct table_entry best = {0};
    TABLE_FOREACH(entry, weights)
        if (heavier_first(entry, &best) < 0)
            best = *entry;
    return best.key;
}

struct table_entry *weights_sorted(const struct table *weights) {
    struct table_entry *sorted = xcalloc(weights->count + 1, sizeof(*sorted));
    size_t count = 0;
    TABLE_FOREACH(entry, weights)
        sorted[count++] = *entry;
    qsort(sorted, count, sizeof(*sorted), heavier_first);
    return sorted;
}

uint32_t *indexes_sorted(size_t count, int (*compare)(const void *, const void *, void *),
                         void *context) {
    uint32_t *indexes = xcalloc(count, sizeof(*indexes));
    for (size_t i = 0; i < count; i++)
        indexes[i] = i;
    qsort_r(indexes, count, sizeof(*indexes), compare, context);
    return indexes;
}
