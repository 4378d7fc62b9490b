#include "client/analysis/waits/cpu_use.h"

#include "base/units.h"

/* For each span, the factor from microseconds of CPU time in it to their part of an average number
 * of CPUs. In that average, each span weighs by its share of the waiting. */
static double *span_factors(const struct profile *profile, const sample_list *waits) {
    double *factors = xcalloc(profile->spans.count, sizeof(*factors)), total = 0;
    VECTOR_FOREACH(wait, waits) {
        factors[(*wait)->span] += (double)(*wait)->total;
        total += (double)(*wait)->total;
    }
    for (size_t i = 0; i < profile->spans.count; i++) {
        struct span span = profile->spans.items[i];
        factors[i] /= MAX(total, 1) * (double)MAX(span.end_ns - span.start_ns, 1) / NS_PER_US;
    }
    return factors;
}

static void add_host(struct cpu_use *use, const struct profile *profile, const double *factors,
                     double recorded) {
    double busy = 0;
    size_t span = 0;
    VECTOR_FOREACH(window, &profile->windows) {
        while (span + 1 < profile->spans.count &&
               profile->spans.items[span].end_ns < window->end_ns)
            span++;
        const uint64_t *host = window->host;
        use->idle += factors[span] * (double)(host[HOST_IDLE_US] + host[HOST_IOWAIT_US]);
        use->steal += factors[span] * (double)host[HOST_STEAL_US];
        busy += factors[span] * (double)(host[HOST_USER_US] + host[HOST_SYSTEM_US]);
        use->count = MAX(use->count, window->cpus);
    }
    use->outside = MAX(busy - recorded, 0);
}

const struct cpu_use *cpu_use_during(const struct history *history, const sample_list *waits,
                                     struct arena *arena) {
    const double millionths = 1e6;
    const struct profile *profile = history->profile;
    AUTO_FREE double *factors = span_factors(profile, waits);
    AUTO_TABLE cgroups = {0};
    VECTOR_FOREACH(wait, waits)
        weights_add(&cgroups, history_thread(history, (*wait)->thread)->cgroup, (*wait)->total);
    /* A quota is used up by its own cgroup, whatever other cgroups do. */
    bool throttled = waits->items[0]->reason == REASON_THROTTLED;

    AUTO_TABLE processes = {0};
    AUTO_FREE struct breakdown *by_comm = xcalloc(profile->strings.count, sizeof(*by_comm));
    double recorded = 0;
    VECTOR_FOREACH(sample, &profile->samples) {
        const struct thread *thread = history_thread(history, sample->thread);
        if (sample->kind != KIND_CPU || (throttled && !table_find(&cgroups, thread->cgroup)))
            continue;
        double cpus = factors[sample->span] * (double)sample->total;
        weights_add(&processes, thread->comm, (uint64_t)(cpus * millionths));
        breakdown_add(&by_comm[thread->comm], sample->thread, 0, (uint64_t)(cpus * millionths));
        recorded += cpus;
    }

    struct cpu_use *use = arena_allocate(arena, 1, sizeof(*use));
    if (throttled)
        use->cgroup = string_copy(arena, profile, weights_heaviest(&cgroups));
    else
        add_host(use, profile, factors, recorded);
    AUTO_FREE struct table_entry *sorted = weights_sorted(&processes);
    for (size_t i = 0; i < processes.count; i++) {
        struct breakdown *user = &by_comm[sorted[i].key];
        if (i < CPU_USERS_MAX)
            use->users[use->user_count++] = (struct cpu_user){
                (double)sorted[i].number / millionths, breakdown_threads(user, profile, arena)};
        breakdown_clear(user);
    }
    return use;
}
