#include "profile/estimates.h"

#include <string.h>
#include <xxhash.h>

#include "base/table.h"
#include "base/units.h"
#include "profile/times.h"

/* A count of so many equal samples has a standard error of a third of itself. */
#define SAMPLES_ENOUGH 9

const char *const count_basis_names[BASIS_COUNT] = {"exact", "estimate", "few_samples"};

/* A switch begins at most one wait of each class. */
enum wait_class {
    CLASS_BLOCKED,
    CLASS_RUNQUEUE,
    CLASS_THROTTLED,
    CLASS_COUNT,
};

struct bound {
    uint64_t switches;
    uint64_t records, inferred; /* which add up to the count */
    uint64_t inferred_done, allowed_done;
};

/* 0 for weight that belongs to no one thread. */
static uint64_t thread_key(const struct profile *profile, uint32_t index, bool by_thread) {
    const struct thread *thread = &profile->threads.items[index];
    const char *comm = profile_string(profile, thread->comm);
    return by_thread ? thread->tid : XXH3_64bits(comm, strlen(comm));
}

static struct bound *bound_of(const struct table *bounds, const struct profile *profile,
                              const struct sample *sample, bool by_thread) {
    uint64_t key = sample->kind == KIND_OFFCPU ? thread_key(profile, sample->thread, by_thread) : 0;
    struct bound *classes = key ? table_pointer(bounds, key) : NULL;
    if (!classes)
        return NULL;
    return &classes[sample->reason == REASON_RUNQUEUE    ? CLASS_RUNQUEUE
                    : sample->reason == REASON_THROTTLED ? CLASS_THROTTLED
                                                         : CLASS_BLOCKED];
}

static uint64_t inferred_count(const struct sample *sample) {
    return sample->count - MIN(sample->records, sample->count);
}

/* Rounding goes by the running sum, so that the parts add up to what is allowed. */
static void bound_apply(struct bound *bound, struct sample *sample) {
    uint64_t allowed = bound->switches - MIN(bound->records, bound->switches);
    if (bound->inferred <= allowed || !inferred_count(sample))
        return;
    bound->inferred_done += inferred_count(sample);
    uint64_t done = (unsigned __int128)bound->inferred_done * allowed / bound->inferred;
    uint64_t count = sample->records + (done - bound->allowed_done);
    bound->allowed_done = done;
    /* The bound makes the estimate no surer, so its relative error stays. */
    unsigned __int128 variance = (unsigned __int128)sample->count_variance * count / sample->count;
    sample->count_variance = MAX((uint64_t)(variance * count / sample->count), 1);
    sample->count_cut = MIN(sample->count - count, UINT32_MAX);
    sample->count = count;
}

void profile_bound_wait_counts(struct profile *profile, const struct profile *counters,
                               bool by_thread) {
    AUTO_TABLE bounds = {0};
    VECTOR_FOREACH(row, &counters->counters) {
        uint64_t key = thread_key(counters, row->thread, by_thread);
        if (!key)
            continue;
        struct table_entry *entry = table_insert(&bounds, key);
        struct bound *classes = entry->pointer =
            entry->pointer ?: xcalloc(CLASS_COUNT, sizeof(*classes));
        for (int i = 0; i < CLASS_COUNT; i++)
            classes[i].switches +=
                row->values[THREAD_VOLUNTARY_SWITCHES] +
                (i == CLASS_BLOCKED ? 0 : row->values[THREAD_INVOLUNTARY_SWITCHES]);
    }
    VECTOR_FOREACH(sample, &profile->samples) {
        struct bound *bound = bound_of(&bounds, profile, sample, by_thread);
        if (bound) {
            bound->records += sample->records;
            bound->inferred += inferred_count(sample);
        }
    }
    VECTOR_FOREACH(sample, &profile->samples) {
        struct bound *bound = bound_of(&bounds, profile, sample, by_thread);
        if (bound)
            bound_apply(bound, sample);
    }
    table_free_values(&bounds);
}

/* A record of weight w and length d adds w(w - d). Only the longest length is known. */
static double sample_total_variance(const struct sample *sample) {
    if (!sample->records || !inferred_count(sample))
        return 0;
    double inferred_us = (double)(sample->total - MIN(sample->longest_us, sample->total));
    double weight_us = (double)sample->total / (double)sample->records;
    return weight_us * inferred_us * (double)inferred_count(sample) / (double)sample->count;
}

void estimate_add(struct estimate *estimate, const struct sample *sample, uint64_t weight) {
    bool wait = sample->kind == KIND_OFFCPU || sample->reason;
    estimate->count += sample->count;
    estimate->records += wait ? sample->records : sample_records(sample);
    estimate->count_variance += sample->count_variance;
    estimate->count_cut += sample->count_cut;
    estimate->total += weight;
    double part = (double)weight / (double)MAX(sample->total, 1);
    estimate->total_variance += part * part * sample_total_variance(sample);
    if (wait && sample->kind != KIND_GOROUTINES)
        estimate->measured += sample->count_variance ? MIN(sample->longest_us, weight) : weight;
    else if (PARTS_ON_DEMAND & 1U << sample->kind && !sample->count_variance)
        estimate->measured += weight;
}

void estimate_merge(struct estimate *sum, const struct estimate *part) {
    sum->count += part->count;
    sum->records += part->records;
    sum->count_variance += part->count_variance;
    sum->count_cut += part->count_cut;
    sum->total += part->total;
    sum->total_variance += part->total_variance;
    sum->measured += part->measured;
}

enum count_basis estimate_count_basis(const struct estimate *estimate) {
    if (!estimate->count_variance)
        return BASIS_EXACT;
    /* Threads that have too few waits for one sample each are cut where they have one, and count
     * nothing where they have none. That error does not average out. */
    double count = (double)estimate->count, cut = (double)estimate->count_cut;
    double squared_error = (double)estimate->count_variance + cut * cut;
    return squared_error * SAMPLES_ENOUGH <= count * count ? BASIS_ESTIMATE : BASIS_FEW_SAMPLES;
}

bool estimate_has_few_samples(const struct estimate *estimate) {
    /* One sampled wait can outweigh dozens of other samples. */
    double total = (double)estimate->total;
    return (estimate->records < SAMPLES_ENOUGH && estimate->measured < estimate->total / 2) ||
           estimate->total_variance * SAMPLES_ENOUGH > total * total;
}

int64_t profile_cpu_period_ns(const struct profile *profile) {
    double total_us = 0, count = 0;
    VECTOR_FOREACH(sample, &profile->samples) {
        if (sample->kind == KIND_CPU && sample->count) {
            total_us += (double)sample->total;
            count += (double)sample->count;
        }
    }
    return count ? (int64_t)(total_us * NS_PER_US / count) : 0;
}
