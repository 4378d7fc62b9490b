/* How the store's capacity is divided between detail and history, and how far back it then reaches.
 * Detail is the files that still have each window's weights and each record's time. In a full
 * store, recent history comes first, then recent detail up to half of the store, and then older
 * history. */
#include "store/catalog.h"

#define DETAIL_DIVISOR 2
/* The store counts as full when less than this fraction of it is free. */
#define SPARE_DIVISOR 16

bool store_needs_room(const struct store *store, const entry_list *files, uint64_t room,
                      uint64_t saving) {
    int64_t horizon_ns =
        files->items[files->count - 1]->summary.position_ns - store->options.recent_ns;
    uint64_t all = 0, recent = 0, detail = 0;
    bool has_old_detail = false;
    VECTOR_FOREACH(file, files) {
        bool is_recent = (*file)->summary.position_ns > horizon_ns;
        all += (*file)->bytes;
        recent += is_recent ? (*file)->bytes : 0;
        detail += entry_has_detail(*file) ? (*file)->bytes : 0;
        has_old_detail |= !is_recent && entry_has_detail(*file);
    }
    /* Coarsening must begin while it still has its room, or history would expire to make that. */
    uint64_t capacity = store_capacity(store);
    uint64_t spare = MAX(capacity / SPARE_DIVISOR, room + room / 8);
    bool has_excess_detail = has_old_detail || detail > capacity / DETAIL_DIVISOR + saving;
    return (has_excess_detail ? all : recent) + spare > capacity + saving;
}

/* Of a part's most compacted files, which most of its data ends up as. */
struct usage {
    uint32_t step;
    double bytes, recorded_ns;
};

static void usage_add(struct usage *usage, const struct entry *entry, uint32_t step) {
    if (step < usage->step)
        return;
    if (step > usage->step)
        *usage = (struct usage){.step = step};
    usage->bytes += (double)entry->bytes;
    usage->recorded_ns += (double)entry->summary.recorded_ns;
}

static double usage_rate(const struct usage *usage, const struct usage *otherwise) {
    usage = usage->recorded_ns > 0 ? usage : otherwise;
    return usage->recorded_ns > 0 ? usage->bytes / usage->recorded_ns : 0;
}

/* In bytes a nanosecond. Until a part has a coarse file, coarsening is taken to save nothing. */
struct rates {
    double detail, coarse;
};

static struct rates growth_rates(const struct store *store) {
    struct usage detail[PART_COUNT] = {0}, coarse[PART_COUNT] = {0};
    double sparse_bytes = 0, held_ns = 0;
    VECTOR_FOREACH(item, &store->entries) {
        const struct entry *entry = *item;
        unsigned part = entry_part(entry);
        if (entry->state != ENTRY_STORED || entry->unknown)
            continue;
        held_ns += part == KIND_CPU ? (double)entry->summary.recorded_ns : 0;
        if (PARTS_SPARSE & 1U << part)
            sparse_bytes += (double)entry->bytes;
        else if (entry_is_coarse(entry))
            usage_add(&coarse[part], entry, STEP_COARSE);
        else
            usage_add(&detail[part], entry, entry->summary.step);
    }
    /* Files of sparse parts hold only some windows, so their own recorded time is no measure. */
    double sparse = held_ns > 0 ? sparse_bytes / held_ns : 0;
    struct rates rates = {sparse, sparse};
    for (size_t part = 0; part < PART_COUNT; part++) {
        rates.detail += usage_rate(&detail[part], &coarse[part]);
        rates.coarse += usage_rate(&coarse[part], &detail[part]);
    }
    return rates;
}

/* How much time a full store holds in detail, if coarsening saves something. */
static double steady_detail_ns(const struct store *store, struct rates rates, double capacity) {
    const struct compaction *rule = &store->options.steps[1];
    double most_ns = capacity / rates.detail;
    if (!rule->length_ns || !rule->resolution_ns)
        return most_ns;
    /* The period that has not ended is half over, on average. */
    double open_ns = (double)rule->length_ns / 2;
    if (rule->after_ns != AFTER_AUTO)
        return MIN((double)rule->after_ns + open_ns, most_ns);
    double recent_ns = (double)store->options.recent_ns;
    double left = capacity - recent_ns * rates.coarse;
    double fitting_ns = MIN(left / (rates.detail - rates.coarse), most_ns / DETAIL_DIVISOR);
    return MIN(MAX(MIN(fitting_ns, recent_ns), open_ns), most_ns);
}

int64_t store_reach_ns(const struct store *store) {
    struct rates rates = growth_rates(store);
    if (rates.coarse <= 0)
        return 0;
    double capacity = (double)store_capacity(store) * (SPARE_DIVISOR - 1) / SPARE_DIVISOR;
    double detail_ns = rates.detail > rates.coarse ? steady_detail_ns(store, rates, capacity) : 0;
    double reach_ns = detail_ns + (capacity - detail_ns * rates.detail) / rates.coarse;
    int64_t retain_ns = store->options.retain_ns;
    return reach_ns < (double)retain_ns ? (int64_t)reach_ns : retain_ns;
}
