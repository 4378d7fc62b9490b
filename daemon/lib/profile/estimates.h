/* How far counts of waits, and shares of time, can be trusted.
 *
 * A short wait that is sampled stands for many: a microsecond under a threshold of 10 ms stands for
 * 10,000. Counts are right on average, but one such sample can make up nearly all of a count. */
#pragma once

#include "profile/profile.h"

/* Lower the estimates in `profile` so that no thread has more waits than it had switches.
 * `counters` covers the same time, and both tell threads apart or neither does.
 *
 * This is for a whole range. Applied to each window, it would cut the few windows that hold a
 * sample and add nothing to the rest, and their sum would be far too low. */
void profile_bound_wait_counts(struct profile *profile, const struct profile *counters,
                               bool by_thread);

/* A sum over samples. All zeroes is an empty one. */
struct estimate {
    uint64_t count, count_variance, count_cut;
    uint64_t records; /* of waits; or of another kind, samples */
    uint64_t total;
    double total_variance; /* from the waits that were sampled, in square microseconds */
    uint64_t measured;     /* the part of the total that was timed, and not inferred from samples */
};

/* `weight` is the sample's total, or the part of it that is of interest. */
void estimate_add(struct estimate *estimate, const struct sample *sample, uint64_t weight);
void estimate_merge(struct estimate *sum, const struct estimate *part);

enum count_basis {
    BASIS_EXACT,       /* each wait that it counts was recorded */
    BASIS_ESTIMATE,    /* its likely error is at most a third of it */
    BASIS_FEW_SAMPLES, /* only `records` is worth showing, as a lower bound */
    BASIS_COUNT,
};

extern const char *const count_basis_names[BASIS_COUNT];

enum count_basis estimate_count_basis(const struct estimate *estimate);

/* Whether a division of its total into shares would rest on a few samples. */
bool estimate_has_few_samples(const struct estimate *estimate);

/* The time that an on-CPU sample stands for, or 0 if there is none. The timer's rate is not quite
 * the frequency, so this is taken from the weights. */
int64_t profile_cpu_period_ns(const struct profile *profile);
