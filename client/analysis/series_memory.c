/* Resident memory over time. */
#include "client/analysis/series.h"

#define GROWTHS_MAX 5

static struct step *step_of_span(const struct series *series, struct span span) {
    int64_t index = (span.start_ns - series->start_ns) / series->step_ns;
    return VECTOR_AT(&series->steps, MIN((size_t)MAX(index, 0), series->steps.count - 1));
}

/* Processes that ended within a step are left out of it: they need not have lived together. */
static void add_samples(struct answer *answer, struct series *series) {
    struct profile *profile = answer->profile;
    AUTO_RESIDENTS residents = {0};
    AUTO_FREE struct resident_sum *sums = xcalloc(profile->spans.count, sizeof(*sums));
    VECTOR_FOREACH(counters, &profile->counters)
        residents_add(&residents, counters->span, profile, counters);
    VECTOR_FOREACH(process, &residents.list)
        resident_sum_add(&sums[process->owner], &process->range);
    VECTOR_FOREACH(process, &residents.list) {
        struct sample sample = {.span = process->owner,
                                .thread = process->thread,
                                .total = process->range.last.all_kib * KIB};
        if (process->range.last.at_ns != sums[process->owner].last.at_ns)
            continue;
        profile_add_sample(profile, &sample);
        answer->total += sample.total;
    }
    for (size_t i = 0; i < profile->spans.count; i++)
        step_of_span(series, profile->spans.items[i])->anonymous_bytes =
            sums[i].last.anonymous_bytes;
}

static int greater_growth_first(const void *left, const void *right) {
    const struct growth *a = left, *b = right;
    return COMPARE(resident_growth(&b->resident), resident_growth(&a->resident))
               ?: strcmp(a->group, b->group);
}

static void find_growths(struct series *series, const struct profile *profile) {
    const struct groups *groups = series->groups;
    AUTO_FREE uint32_t *of_thread = xcalloc(profile->threads.count, sizeof(*of_thread));
    for (size_t i = 0; i < profile->samples.count; i++)
        of_thread[profile->samples.items[i].thread] = groups->of_sample[i] + 1;
    AUTO_RESIDENTS residents = {0};
    VECTOR_FOREACH(counters, &profile->counters)
        if (of_thread[counters->thread])
            residents_add(&residents, of_thread[counters->thread] - 1, profile, counters);
    VECTOR_FOREACH(group, &groups->list)
        VECTOR_PUSH(&series->growths, (struct growth){.group = group->name});
    VECTOR_FOREACH(process, &residents.list)
        resident_sum_add(&VECTOR_AT(&series->growths, process->owner)->resident, &process->range);
    VECTOR_RETAIN(growth, &series->growths, resident_growth(&growth->resident) > 0);
    VECTOR_SORT(&series->growths, greater_growth_first);
    series->growths.count = MIN(series->growths.count, GROWTHS_MAX);
}

struct series *series_of_memory(struct answer *answer, int64_t step_ns) {
    const struct profile *profile = answer->profile;
    struct series *series = series_empty(answer, step_ns);
    series->is_of_memory = true;
    add_samples(answer, series);
    series->groups = groups_new(profile, &answer->query.by);

    /* A step in which no window ended has no measurement. Any other counts as one second. */
    VECTOR_FOREACH(step, &series->steps)
        step->recorded_ns = 0;
    VECTOR_FOREACH(span, &profile->spans)
        step_of_span(series, *span)->recorded_ns = NS_PER_S;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        struct step *step = step_of_span(series, profile->spans.items[sample->span]);
        step->total += (double)sample->total;
        for (size_t rank = 0; rank < MIN(series->groups->list.count, SERIES_GROUPS); rank++)
            if (series->groups->ranked[rank] == series->groups->of_sample[i])
                step->of_group[rank] += (double)sample->total;
    }
    find_growths(series, profile);
    return series;
}
