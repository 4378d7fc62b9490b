#include "naming/global_lock.h"

#include "base/table.h"
#include "base/units.h"
#include "profile/track.h"

/* Others run too, without the lock: in system calls, and in libraries that release it. */
#define HOLDER_SHARE_MIN 0.75
/* Of a wait's time, the holder must have run for so much. Else it may have been one that slept. */
#define RUNNING_SHARE_MIN 0.25
#define RUNS_READ_MAX 256
/* Ruby's timeout is 100 ms, and Python's 5 ms. */
#define RUNS_KEPT_NS (250 * NS_PER_MS)

static int by_process_and_time(const void *left, const void *right) {
    const struct run *a = left, *b = right;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->at_ns, b->at_ns);
}

static bool is_run(const struct sample *sample) {
    return sample->kind == KIND_CPU && sample->timed;
}

static struct run run_of(const struct profile *profile, const struct sample *sample) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    return (struct run){thread->pid, thread->tid, sample_longest(sample).end_ns, sample->total};
}

void global_lock_keep_runs(run_list *runs, const struct profile *profile, int64_t end_ns) {
    runs->count = 0;
    VECTOR_FOREACH(sample, &profile->samples)
        if (is_run(sample) && sample_longest(sample).end_ns >= end_ns - (int64_t)RUNS_KEPT_NS)
            VECTOR_PUSH(runs, run_of(profile, sample));
}

static run_list runs_beside(const run_list *earlier, const struct profile *profile,
                            const sample_vector *waits) {
    AUTO_TABLE pids = {0};
    VECTOR_FOREACH(wait, waits)
        table_insert(&pids, profile->threads.items[wait->thread].pid)->number = true;
    run_list runs = {0};
    VECTOR_FOREACH(run, earlier)
        if (table_find(&pids, run->pid))
            VECTOR_PUSH(&runs, *run);
    VECTOR_FOREACH(sample, &profile->samples)
        if (is_run(sample) && table_find(&pids, profile->threads.items[sample->thread].pid))
            VECTOR_PUSH(&runs, run_of(profile, sample));
    VECTOR_SORT(&runs, by_process_and_time);
    return runs;
}

/* 0 if no thread stands out. */
static uint32_t holder_during(const run_list *runs, const struct thread *waiter, struct span span) {
    /* Python's timeout is shorter than the time between two samples. */
    int64_t period_ns = runs->count ? (int64_t)runs->items->weight_us * NS_PER_US : 0;
    int64_t margin_ns = MAX(period_ns - span_length_ns(span), 0) / 2;
    const struct run from = {waiter->pid, .at_ns = span.start_ns - margin_ns};
    size_t first = FIRST_WHERE(i, runs->count, by_process_and_time(&runs->items[i], &from) > 0);
    AUTO_TABLE by_tid = {0};
    uint64_t total_us = 0, most_us = 0;
    uint32_t holder = 0;
    for (size_t i = first; i < MIN(first + RUNS_READ_MAX, runs->count); i++) {
        const struct run *run = &runs->items[i];
        if (run->pid != waiter->pid || run->at_ns > span.end_ns + margin_ns)
            break;
        total_us += run->weight_us;
        uint64_t own_us = table_insert(&by_tid, run->tid)->number += run->weight_us;
        holder = own_us > most_us ? run->tid : holder;
        most_us = MAX(most_us, own_us);
    }
    double least_us = MAX(HOLDER_SHARE_MIN * (double)total_us,
                          RUNNING_SHARE_MIN * (double)span_length_ns(span) / NS_PER_US);
    return holder != waiter->tid && (double)most_us >= least_us ? holder : 0;
}

void global_lock_infer_holders(const run_list *earlier, struct profile *profile,
                               sample_vector *waits) {
    if (!waits->count)
        return;
    AUTO_VECTOR run_list runs = runs_beside(earlier, profile, waits);
    VECTOR_FOREACH(wait, waits) {
        if (!sample_has_timed_out(profile, wait))
            continue;
        struct label_set labels = *sample_labels(profile, wait);
        labels.owner_tid =
            holder_during(&runs, &profile->threads.items[wait->thread], sample_longest(wait));
        wait->labels = profile_add_labels(profile, &labels);
    }
}
