#include "client/query/steps.h"

#include "base/units.h"
#include "client/query/reader.h"

/* A window ends a little late. Only beyond this does that cost the reading of its times. */
#define OVERHANG_MAX_NS (10 * NS_PER_MS)

static struct span step_span(const struct steps *steps, size_t index) {
    int64_t start_ns = steps->start_ns + (int64_t)index * steps->step_ns;
    return (struct span){start_ns, start_ns + steps->step_ns};
}

static size_t step_at(const struct steps *steps, int64_t ns) {
    return MIN((size_t)(MAX(ns - steps->start_ns, 0) / steps->step_ns), steps->count - 1);
}

struct steps steps_add(struct profile *into, struct span covered, int64_t step_ns) {
    struct steps steps = {covered.start_ns - covered.start_ns % step_ns, .step_ns = step_ns};
    struct span step;
    do {
        step = step_span(&steps, steps.count++);
        profile_add_span(into, &step);
    } while (step.end_ns < covered.end_ns);
    return steps;
}

bool steps_divide(const struct steps *steps, const struct file_span *span, struct span taken) {
    int64_t overhang_ns = span_length_ns(taken) >= NS_PER_S / 2 ? OVERHANG_MAX_NS : 0;
    return steps->count && span->has_times &&
           step_at(steps, taken.start_ns) != step_at(steps, taken.end_ns - 1 - overhang_ns);
}

uint32_t steps_place(const struct steps *steps, struct profile *into, const struct file_span *span,
                     struct span taken) {
    struct span nominal = span_nominal(taken);
    return span->has_times ? step_at(steps, taken.start_ns) : profile_add_span(into, &nominal);
}

void steps_merge(const struct steps *steps, struct merge *merge, const struct sample *sample,
                 struct span taken) {
    struct sample merged = *sample;
    if (!merge_sample(merge, &merged))
        return;
    merged.timed = sample->timed;
    merged.longest_start_ns = sample->longest_start_ns;
    struct span extent = sample_extent_in(sample, taken);
    size_t first = step_at(steps, extent.start_ns);
    size_t last = step_at(steps, MAX(extent.end_ns - 1, extent.start_ns));
    for (size_t i = first; i <= last; i++) {
        struct sample part = merged;
        struct span step = step_span(steps, i);
        /* The outer steps take all that is beyond them, so that no weight is lost. */
        if (first != last)
            sample_clip(&part, taken,
                        (struct span){i == first ? INT64_MIN : step.start_ns,
                                      i == last ? INT64_MAX : step.end_ns});
        sample_drop_time(&part);
        part.span = i;
        profile_add_sample(merge->into, &part);
    }
}
