#include "client/analysis/waits/history.h"

#include "base/units.h"

/* Each window converts a wait's start to the wall clock by itself, so the results differ a little.
 */
#define SAME_START_NS (5 * NS_PER_MS)

static int by_thread_and_time(const void *left, const void *right, void *context) {
    const struct sample *a = *(const struct sample *const *)left;
    const struct sample *b = *(const struct sample *const *)right;
    return COMPARE(history_thread(context, a->thread)->tid, history_thread(context, b->thread)->tid)
               ?: COMPARE(a->span, b->span) ?: COMPARE(a, b);
}

struct history *history_new(struct profile *profile, struct span range) {
    struct history *history = NEW(struct history);
    history->profile = profile;
    history->range = range;
    history->excerpts.profile = history->profile;
    VECTOR_RESERVE(&history->samples, history->profile->samples.count);
    VECTOR_FOREACH(sample, &history->profile->samples)
        VECTOR_PUSH(&history->samples, sample);
    qsort_r(history->samples.items, history->samples.count, sizeof(*history->samples.items),
            by_thread_and_time, history);
    for (size_t i = history->samples.count; i > 0; i--)
        table_insert(&history->firsts,
                     history_thread(history, history->samples.items[i - 1]->thread)->tid)
            ->number = i;
    return history;
}

void history_free(struct history *history) {
    if (!history)
        return;
    profile_free(history->profile);
    excerpts_clear(&history->excerpts);
    VECTOR_FREE(&history->samples);
    table_clear(&history->firsts);
    free(history);
}

sample_list history_samples(const struct history *history, uint32_t tid) {
    size_t first = table_number(&history->firsts, tid);
    if (!first--)
        return (sample_list){0};
    sample_list own = {.items = history->samples.items + first};
    while (first + own.count < history->samples.count &&
           history_thread(history, own.items[own.count]->thread)->tid == tid)
        own.count++;
    return own;
}

const struct sample *history_ending(const struct history *history, const struct sample *sample) {
    if (!sample->unfinished)
        return sample;
    sample_list own = history_samples(history, history_thread(history, sample->thread)->tid);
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
