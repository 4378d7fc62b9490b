#include "client/analysis/waits/history.h"

#include "base/units.h"

/* Each window converts a wait's start to the wall clock by itself, so the results differ. */
#define SAME_START_NS (5 * NS_PER_MS)

static int by_thread_and_time(const void *left, const void *right, void *profile) {
    const struct sample *a = *(const struct sample *const *)left;
    const struct sample *b = *(const struct sample *const *)right;
    return COMPARE(sample_tid(profile, a), sample_tid(profile, b))
               ?: COMPARE(a->span, b->span) ?: COMPARE(a, b);
}

struct history history_of(struct profile *profile, struct span range) {
    struct history history = {range, profile, .excerpts.profile = profile};
    sample_list *samples = &history.samples;
    VECTOR_RESERVE(samples, profile->samples.count);
    VECTOR_FOREACH(sample, &profile->samples)
        VECTOR_PUSH(samples, sample);
    qsort_r(samples->items, samples->count, sizeof(*samples->items), by_thread_and_time, profile);
    for (size_t i = samples->count; i > 0; i--)
        table_insert(&history.firsts, sample_tid(profile, samples->items[i - 1]))->number = i;
    return history;
}

void history_clear(struct history *history) {
    profile_free(history->profile);
    excerpts_clear(&history->excerpts);
    VECTOR_FREE(&history->samples);
    table_clear(&history->firsts);
}

sample_list history_samples(const struct history *history, uint32_t tid) {
    size_t first = table_number(&history->firsts, tid);
    if (!first--)
        return (sample_list){0};
    sample_list own = {.items = history->samples.items + first};
    while (first + own.count < history->samples.count &&
           sample_tid(history->profile, own.items[own.count]) == tid)
        own.count++;
    return own;
}

const struct sample *history_ending(const struct history *history, const struct sample *sample) {
    if (!sample->unfinished)
        return sample;
    sample_list own = history_samples(history, sample_tid(history->profile, sample));
    struct span wait = sample_longest(sample);
    VECTOR_FOREACH(other, &own)
        if ((*other)->waker && (*other)->longest_us >= sample->longest_us &&
            llabs(sample_longest(*other).start_ns - wait.start_ns) <= SAME_START_NS)
            return *other;
    return NULL;
}

struct span history_extent(const struct history *history, const struct sample *sample) {
    struct span window = history->profile->spans.items[sample->span], wait = sample_longest(sample);
    /* Rounding can leave the total a microsecond or two over. */
    if (sample->kind != KIND_OFFCPU || sample->count > 1 || sample->total > sample->longest_us + 2)
        return window;
    return (struct span){MAX(window.start_ns, wait.start_ns), MIN(window.end_ns, wait.end_ns)};
}
