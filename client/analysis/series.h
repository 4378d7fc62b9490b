/* An answer's weight in equal steps of time, in all and for each group, and its peaks. */
#pragma once

#include "client/analysis/groups.h"
#include "client/analysis/resident.h"
#include "client/query/answer.h"

#define STEPS_MAX 100000
/* A busy CPU has ten samples in it. */
#define STEP_MIN_NS (100 * NS_PER_MS)
/* The heaviest groups have a series of their own. */
#define SERIES_GROUPS 5

struct step {
    int64_t recorded_ns; /* 0 in a gap */
    double total;
    double of_group[SERIES_GROUPS];
    uint64_t anonymous_bytes; /* in a series of memory */
};

struct peak {
    size_t first, last, highest; /* steps */
    struct span span;            /* those steps, or without times their windows */
    const char *group;           /* that rose most above its mean */
    double group_share;          /* of the peak's weight */
    char *function;              /* the hottest in that group, then */
    double function_share;       /* of the peak's weight */
};

struct series {
    int64_t start_ns, step_ns;
    VECTOR(struct step) steps;
    struct groups *groups;
    VECTOR(struct peak) peaks; /* from the highest */
    /* In a series of memory, rates are bytes, and these are the groups that grew most. */
    bool is_of_memory;
    VECTOR(struct growth {
        const char *group;
        struct resident_sum resident;
    }) growths;
};

/* The part of the range asked for in which the source has anything. */
struct span series_extent(const struct answer *answer);

/* The shortest round step that needs at most `count` steps, by the answer's outline. It holds whole
 * windows, unless it is shorter than one and all have times. */
int64_t series_choose_step(const struct answer *answer, size_t count);

/* The length of its windows, or of its spans where those are longer. */
int64_t series_resolution_ns(const struct answer *answer);

/* Only the steps, with the time that was recorded in each. */
struct series *series_empty(const struct answer *answer, int64_t step_ns);
/* The answer has DETAIL_SPANS and some span. If it is of a store, it was read in these steps. */
struct series *series_new(const struct answer *answer, int64_t step_ns);
/* The same for an answer that was read with `of_memory`, in steps of whole windows. The memory of
 * each process at the end of each step becomes a sample of the answer. */
struct series *series_of_memory(struct answer *answer, int64_t step_ns);
void series_free(struct series *series);
DEFINE_AUTO(series)

/* Find up to `count` peaks, and read what led in each from the answer's dataset. */
void series_find_peaks(struct series *series, const struct answer *answer, size_t count);

/* Whether enough of the step was recorded for its rate to mean something. */
bool step_is_recorded(const struct series *series, const struct step *step);

/* A weight in the step, per second recorded. */
static inline double step_rate(const struct step *step, double weight) {
    return step->recorded_ns ? weight * NS_PER_S / (double)step->recorded_ns : 0;
}

static inline struct span series_span(const struct series *series, size_t first, size_t last) {
    return (struct span){series->start_ns + (int64_t)first * series->step_ns,
                         series->start_ns + (int64_t)(last + 1) * series->step_ns};
}
