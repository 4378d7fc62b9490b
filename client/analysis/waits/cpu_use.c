#include "client/analysis/waits/cpu_use.h"

#include "base/units.h"

/* A shorter wait is taken to stand for this much time around it, in which each CPU has a sample. */
#define WAIT_WIDTH_MIN_NS (10 * NS_PER_MS)
/* A throttled cgroup does not run. It used up its quota in the period before, usually this long. */
#define QUOTA_PERIOD_NS (100 * NS_PER_MS)
/* Samples are placed on the curve to a millisecond, or in so many steps if those are longer. */
#define STEPS_MAX 1000000
/* A shortage is steady if no span has more of the waiting, and no more of the CPUs was idle. */
#define STEADY_SPAN_SHARE 0.4
#define STEADY_IDLE_SHARE 0.25
#define CPUS_MAX 1e6
#define MILLIONTHS 1e6

/* How the waiting lies in time: a curve that rises from 0 to 1, straight between its corners. */
typedef VECTOR(struct corner {
    int64_t time_ns;
    double slope; /* from here on, for a nanosecond */
    double height;
}) curve;

static int earlier_corner_first(const void *a, const void *b) {
    return COMPARE(((const struct corner *)a)->time_ns, ((const struct corner *)b)->time_ns);
}

static curve curve_of(const awaited_list *waits) {
    curve corners = {0};
    double total = 0, slope = 0, height = 0;
    VECTOR_FOREACH(wait, waits)
        total += (double)wait->weight_us;
    VECTOR_FOREACH(wait, waits) {
        int64_t margin_ns = MAX(WAIT_WIDTH_MIN_NS - span_length_ns(wait->span), 0) / 2;
        struct span wide = {wait->span.start_ns - margin_ns, wait->span.end_ns + margin_ns};
        wide.start_ns -= wait->wait->sample->reason == REASON_THROTTLED ? QUOTA_PERIOD_NS : 0;
        double rise = (double)wait->weight_us / MAX(total, 1) / (double)span_length_ns(wide);
        VECTOR_PUSH(&corners, (struct corner){.time_ns = wide.start_ns, .slope = rise});
        VECTOR_PUSH(&corners, (struct corner){.time_ns = wide.end_ns, .slope = -rise});
    }
    VECTOR_SORT(&corners, earlier_corner_first);
    VECTOR_FOREACH(corner, &corners) {
        height +=
            corner == corners.items ? 0 : slope * (double)(corner->time_ns - corner[-1].time_ns);
        corner->height = height;
        corner->slope = slope += corner->slope;
    }
    return corners;
}

static struct corner curve_at(const curve *corners, int64_t time_ns) {
    size_t low = FIRST_WHERE(i, corners->count, corners->items[i].time_ns > time_ns);
    struct corner before = low ? corners->items[low - 1] : (struct corner){.time_ns = time_ns};
    before.slope = low < corners->count ? before.slope : 0;
    before.height += before.slope * (double)(time_ns - before.time_ns);
    return before;
}

/* What a microsecond of CPU time in that span adds to the mean number of CPUs during the waits. */
static double cpus_per_us(const curve *corners, struct span span) {
    struct corner start = curve_at(corners, span.start_ns);
    double slope = span_length_ns(span) ? (curve_at(corners, span.end_ns).height - start.height) /
                                              (double)span_length_ns(span)
                                        : start.slope;
    return MAX(slope, 0) * NS_PER_US;
}

/* cpus_per_us() of single moments, as a table, since a history can have millions of samples. */
struct steps {
    struct span span;
    int64_t step_ns;
    double *cpus_per_us;
};

static struct steps steps_of(const curve *corners) {
    const struct corner *last = VECTOR_AT(corners, corners->count - 1), *corner = corners->items;
    struct steps steps = {.span = {corner->time_ns, last->time_ns}};
    steps.step_ns = MAX(span_length_ns(steps.span) / STEPS_MAX, NS_PER_MS);
    int64_t count = span_length_ns(steps.span) / steps.step_ns + 1;
    steps.cpus_per_us = xcalloc(count, sizeof(*steps.cpus_per_us));
    for (int64_t i = 0; i < count; i++) {
        while (corner < last && corner[1].time_ns <= steps.span.start_ns + i * steps.step_ns)
            corner++;
        steps.cpus_per_us[i] = corner < last ? MAX(corner->slope, 0) * NS_PER_US : 0;
    }
    return steps;
}

static double steps_at(const struct steps *steps, int64_t time_ns) {
    if (time_ns < steps->span.start_ns || time_ns >= steps->span.end_ns)
        return 0;
    return steps->cpus_per_us[(time_ns - steps->span.start_ns) / steps->step_ns];
}

struct usage {
    const struct profile *profile;
    struct table cgroups;              /* of the waiters, if they were throttled */
    VECTOR(struct breakdown) programs; /* in millionths of a CPU */
    struct table positions;
    double recorded;
    double recorded_by_span; /* the same, as coarse as the host's counters */
    unsigned count;          /* of the CPUs on which rivals were looked for, or 0 */
};

static void usage_add(struct usage *usage, uint32_t thread, double cpus) {
    const struct thread *labels = &usage->profile->threads.items[thread];
    uint64_t weight = (uint64_t)(MIN(cpus, CPUS_MAX) * MILLIONTHS);
    /* A quota is used up by its own cgroup, whatever other cgroups do. */
    if (!weight || (usage->cgroups.count && !table_find(&usage->cgroups, labels->cgroup)))
        return;
    usage->recorded += cpus;
    if (thread)
        breakdown_add(VECTOR_FOR_KEY(&usage->programs, &usage->positions, labels->comm,
                                     (struct breakdown){0}),
                      thread, 0, weight);
}

/* The stalls part has each wait's rivals, summed. A long wait has them from several windows. False
 * if most of the waiting has none. */
static bool add_rivals(struct usage *usage, struct history *history, const awaited_list *waits) {
    double total_us = 0, known_us = 0;
    VECTOR_FOREACH(wait, waits) {
        total_us += (double)wait->weight_us;
        known_us += sample_labels(history->profile, wait->wait->sample)->rival_cpus
                        ? (double)wait->weight_us
                        : 0;
    }
    VECTOR_FOREACH(wait, waits) {
        const struct sample *sample = wait->wait->sample;
        unsigned cpus = sample_labels(history->profile, sample)->rival_cpus;
        const episode_list *rivals =
            &history_thread(history, sample_tid(history->profile, sample))->rivals;
        AUTO_TABLE spans = {0};
        double covered_us = 0;
        VECTOR_FOREACH(rival, rivals)
            if (!table_insert(&spans, rival->span.end_ns)->number++)
                covered_us += (double)span_overlap_ns(rival->span, wait->span) / NS_PER_US;
        VECTOR_FOREACH(rival, rivals)
            if (cpus && covered_us > 0 && known_us > 0)
                usage_add(usage, rival->sample->thread,
                          (double)episode_weight_in(rival, wait->span) / covered_us *
                              (double)wait->weight_us / known_us);
        usage->count = MAX(usage->count, cpus);
    }
    return 2 * known_us > total_us;
}

/* Sums over a span say who had the CPUs only if a thread waited for half of it. Otherwise, most of
 * their time may be from when it did not wait. Returns whether that leaves most of the waiting. */
static bool times_suffice(const struct profile *profile, const awaited_list *waits,
                          const bool *span_has_sums) {
    AUTO_TABLE by_thread = {0};
    uint64_t total_us = 0, unsure_us = 0;
    VECTOR_FOREACH(wait, waits) {
        const struct sample *sample = wait->wait->sample;
        total_us += wait->weight_us;
        if (span_has_sums[sample->span] || !sample->timed)
            weights_add(&by_thread, (uint64_t)sample->span << 32 | sample->thread, wait->weight_us);
    }
    TABLE_FOREACH(entry, &by_thread)
        if ((int64_t)entry->number <
            span_length_ns(profile->spans.items[entry->key >> 32]) / NS_PER_US / 2)
            unsure_us += entry->number;
    return unsure_us <= total_us / 2;
}

/* Sums also show who had the CPUs if those were busy throughout, and the waiting was in many spans.
 */
static bool is_steady_shortage(const struct cpu_use *use, const awaited_list *waits) {
    AUTO_TABLE by_span = {0};
    double total_us = 0;
    VECTOR_FOREACH(wait, waits) {
        weights_add(&by_span, wait->wait->sample->span, wait->weight_us);
        total_us += (double)wait->weight_us;
    }
    double most_us = (double)table_number(&by_span, weights_heaviest(&by_span));
    return most_us <= STEADY_SPAN_SHARE * total_us && use->idle <= STEADY_IDLE_SHARE * use->count;
}

/* Add the on-CPU samples, in one pass. False if they do not show who ran during the waits. */
static bool add_samples(struct usage *usage, const awaited_list *waits, const curve *corners) {
    const struct profile *profile = usage->profile;
    AUTO_FREE double *by_span = xcalloc(profile->spans.count, sizeof(*by_span));
    AUTO_FREE bool *span_has_sums = xcalloc(profile->spans.count, sizeof(*span_has_sums));
    AUTO_FREE double *cpus = xcalloc(profile->threads.count, sizeof(*cpus));
    for (size_t i = 0; i < profile->spans.count; i++)
        by_span[i] = cpus_per_us(corners, profile->spans.items[i]);
    struct steps steps = steps_of(corners);
    VECTOR_FOREACH(sample, &profile->samples) {
        if (sample->kind != KIND_CPU)
            continue;
        double factor =
            sample->timed ? steps_at(&steps, sample->longest_start_ns) : by_span[sample->span];
        cpus[sample->thread] += factor * (double)sample->total;
        usage->recorded_by_span += by_span[sample->span] * (double)sample->total;
        span_has_sums[sample->span] |= !sample->timed && sample->stack;
    }
    free(steps.cpus_per_us);
    for (uint32_t thread = 0; thread < profile->threads.count; thread++)
        usage_add(usage, thread, cpus[thread]);
    return times_suffice(profile, waits, span_has_sums);
}

/* The host's counters are by window. They divide what the recorded threads left of the CPUs. */
static void add_host(struct cpu_use *use, const struct usage *usage, const curve *corners) {
    const struct profile *profile = usage->profile;
    double idle = 0, steal = 0, busy = 0;
    VECTOR_FOREACH(window, &profile->windows) {
        double factor = cpus_per_us(corners, (struct span){window->start_ns, window->end_ns});
        const uint64_t *host = window->host;
        idle += factor * (double)(host[HOST_IDLE_US] + host[HOST_IOWAIT_US]);
        steal += factor * (double)host[HOST_STEAL_US];
        busy += factor * (double)(host[HOST_USER_US] + host[HOST_SYSTEM_US]);
        use->count = usage->count ?: MAX(use->count, window->cpus);
    }
    /* No CPU is idle for long while a thread that may run on it waits. */
    idle = usage->count ? 0 : idle;
    double outside = MAX(busy - usage->recorded_by_span, 0);
    if (usage->count && steal + outside <= 0)
        outside = 1;
    double whole = idle + steal + outside;
    double scale = whole > 0 ? MAX(use->count - usage->recorded, 0) / whole : 0;
    use->idle = scale * idle;
    use->steal = scale * steal;
    use->outside = scale * outside;
}

static int heavier_program_first(const void *a, const void *b) {
    return COMPARE(((const struct breakdown *)b)->total, ((const struct breakdown *)a)->total);
}

const struct cpu_use *cpu_use_during(struct history *history, const awaited_list *waits,
                                     struct arena *arena, enum doubt *ret_doubt) {
    const struct profile *profile = history->profile;
    const struct sample *first = waits->items->wait->sample;
    struct usage usage = {.profile = profile};
    VECTOR_FOREACH(wait, waits)
        if (first->reason == REASON_THROTTLED)
            weights_add(&usage.cgroups, profile->threads.items[wait->wait->sample->thread].cgroup,
                        wait->weight_us);

    AUTO_VECTOR curve corners = curve_of(waits);
    if (first->kind == PART_OF_STALLS)
        *ret_doubt = add_rivals(&usage, history, waits) ? DOUBT_NONE : DOUBT_FEW_RECORDS;
    else
        *ret_doubt = add_samples(&usage, waits, &corners) ? DOUBT_NONE : DOUBT_NO_TIMES;

    struct cpu_use *use = arena_allocate(arena, 1, sizeof(*use));
    if (usage.cgroups.count)
        use->cgroup = string_copy(arena, profile, weights_heaviest(&usage.cgroups));
    else
        add_host(use, &usage, &corners);
    if (*ret_doubt == DOUBT_NO_TIMES && is_steady_shortage(use, waits))
        *ret_doubt = DOUBT_NONE;
    VECTOR_SORT(&usage.programs, heavier_program_first);
    VECTOR_FOREACH(program, &usage.programs) {
        if (use->user_count < CPU_USERS_MAX && !*ret_doubt)
            use->users[use->user_count++] = (struct cpu_user){
                (double)program->total / MILLIONTHS, breakdown_threads(program, profile, arena)};
        breakdown_clear(program);
    }
    VECTOR_FREE(&usage.programs);
    table_clear(&usage.positions);
    table_clear(&usage.cgroups);
    use->in_doubt = *ret_doubt;
    return use;
}
