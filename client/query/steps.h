/* Inside the reader: summing records in equal steps of time as they are read. */
#pragma once

#include "format/format.h"
#include "profile/merge.h"

/* They are an answer's first spans. */
struct steps {
    int64_t start_ns, step_ns;
    size_t count; /* 0 if the answer is not in steps */
};

/* Give an empty profile a span for each step that `covered` overlaps. Steps begin at multiples of
 * their length. */
struct steps steps_add(struct profile *into, struct span covered, int64_t step_ns);

/* Whether a span's records must be read, since it has times and lies in several steps. `taken` is
 * its part in the range. */
bool steps_divide(const struct steps *steps, const struct file_span *span, struct span taken);

/* The answer's span for a span that is not divided: its step, or if it has no times, itself. */
uint32_t steps_place(const struct steps *steps, struct profile *into, const struct file_span *span,
                     struct span taken);

/* If the selection keeps the sample, which is of `taken`, add its part in each step. */
void steps_merge(const struct steps *steps, struct merge *merge, const struct sample *sample,
                 struct span taken);
