#include "client/analysis/waits/history.h"

/* Each window converts a wait's start to the wall clock by itself. */
#define SAME_START_NS (5 * NS_PER_MS)
#define CPU_USERS_MAX 5

static int by_thread_and_time(const void *left, const void *right, void *context) {
    const struct sample *a = *(const struct sample *const *)left;
    const struct sample *b = *(const struct sample *const *)right;
    return COMPARE(scene_thread(context, a->thread)->tid, scene_thread(context, b->thread)->tid)
               ?: COMPARE(a->span, b->span) ?: COMPARE(a, b);
}

int scene_read(const struct answer *answer, const struct query *query, struct span range,
               struct scene **ret) {
    struct query everything = query_for_everything(query, query->parts);
    AUTO(scene) *scene = NEW(struct scene);
    int error = snapshot_read(answer->snapshot, &everything, range, answer->detail | DETAIL_SPANS,
                              NULL, &scene->profile);
    if (error < 0)
        return error;
    scene->range = range;
    scene->excerpts.profile = scene->profile;
    VECTOR_RESERVE(&scene->samples, scene->profile->samples.count);
    VECTOR_FOREACH(sample, &scene->profile->samples)
        VECTOR_PUSH(&scene->samples, sample);
    qsort_r(scene->samples.items, scene->samples.count, sizeof(*scene->samples.items),
            by_thread_and_time, scene);
    for (size_t i = scene->samples.count; i > 0; i--)
        table_insert(&scene->firsts, scene_thread(scene, scene->samples.items[i - 1]->thread)->tid)
            ->number = i;
    *ret = MOVE(scene);
    return 0;
}

void scene_free(struct scene *scene) {
    if (!scene)
        return;
    profile_free(scene->profile);
    excerpts_clear(&scene->excerpts);
    VECTOR_FREE(&scene->samples);
    table_clear(&scene->firsts);
    free(scene);
}

sample_list scene_samples(const struct scene *scene, uint32_t tid) {
    size_t first = table_number(&scene->firsts, tid);
    if (!first--)
        return (sample_list){0};
    sample_list own = {.items = scene->samples.items + first};
    while (first + own.count < scene->samples.count &&
           scene_thread(scene, own.items[own.count]->thread)->tid == tid)
        own.count++;
    return own;
}

const struct sample *scene_ending(const struct scene *scene, const struct sample *sample) {
    if (!sample->unfinished)
        return sample;
    sample_list own = scene_samples(scene, scene_thread(scene, sample->thread)->tid);
    struct span wait = sample_longest(sample);
    VECTOR_FOREACH(other, &own)
        if ((*other)->waker && (*other)->longest_us >= sample->longest_us &&
            llabs(sample_longest(*other).start_ns - wait.start_ns) <= SAME_START_NS)
            return *other;
    return NULL;
}

struct span scene_extent(const struct scene *scene, const struct sample *sample) {
    struct span window = scene->profile->spans.items[sample->span], wait = sample_longest(sample);
    /* Rounding can leave the total a microsecond or two over. */
    if (sample->kind != KIND_OFFCPU || sample->count > 1 || sample->total > sample->longest_us + 2)
        return window;
    return (struct span){MAX(window.start_ns, wait.start_ns), MIN(window.end_ns, wait.end_ns)};
}

/* For each span, what turns microseconds in it into its part of an average number of CPUs, in which
 * spans weigh by how much of the waiting they have. */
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

static void add_host(struct json_object *cpus, const struct profile *profile, const double *factors,
                     double recorded) {
    double idle = 0, steal = 0, busy = 0;
    unsigned count = 0;
    size_t span = 0;
    VECTOR_FOREACH(window, &profile->windows) {
        while (span + 1 < profile->spans.count &&
               profile->spans.items[span].end_ns < window->end_ns)
            span++;
        const uint64_t *host = window->host;
        idle += factors[span] * (double)(host[HOST_IDLE_US] + host[HOST_IOWAIT_US]);
        steal += factors[span] * (double)host[HOST_STEAL_US];
        busy += factors[span] * (double)(host[HOST_USER_US] + host[HOST_SYSTEM_US]);
        count = MAX(count, window->cpus);
    }
    json_add_uint(cpus, "count", count);
    json_add_real(cpus, "idle", idle);
    json_add_real(cpus, "steal", steal);
    json_add_real(cpus, "outside", MAX(busy - recorded, 0));
}

void json_add_cpus(struct json_object *object, const struct scene *scene,
                   const sample_list *waits) {
    const double millionths = 1e6;
    const struct profile *profile = scene->profile;
    AUTO_FREE double *factors = span_factors(profile, waits);
    AUTO_TABLE cgroups = {0};
    VECTOR_FOREACH(wait, waits)
        weights_add(&cgroups, scene_thread(scene, (*wait)->thread)->cgroup, (*wait)->total);
    /* A quota is used up by its own cgroup, whatever the neighbours do. */
    bool throttled = waits->items[0]->reason == REASON_THROTTLED;

    AUTO_TABLE processes = {0};
    AUTO_FREE struct crowd *crowds = xcalloc(profile->strings.count, sizeof(*crowds));
    double recorded = 0;
    VECTOR_FOREACH(sample, &profile->samples) {
        const struct thread *thread = scene_thread(scene, sample->thread);
        if (sample->kind != KIND_CPU || (throttled && !table_find(&cgroups, thread->cgroup)))
            continue;
        double cpus = factors[sample->span] * (double)sample->total;
        weights_add(&processes, thread->comm, (uint64_t)(cpus * millionths));
        crowd_add(&crowds[thread->comm], sample->thread, 0, (uint64_t)(cpus * millionths));
        recorded += cpus;
    }

    struct json_object *cpus = json_add_object(object, "cpus");
    if (throttled)
        json_add_string(cpus, "cgroup", profile_string(profile, weights_heaviest(&cgroups)));
    else
        add_host(cpus, profile, factors, recorded);
    struct json_object *users = json_add_array(cpus, "users");
    AUTO_FREE struct table_entry *sorted = weights_sorted(&processes);
    for (size_t i = 0; i < processes.count; i++) {
        if (i < CPU_USERS_MAX) {
            struct json_object *user = json_add_object(users, NULL);
            json_add_real(user, "cpus", (double)sorted[i].number / millionths);
            json_add_threads(user, profile, &crowds[sorted[i].key]);
        }
        crowd_clear(&crowds[sorted[i].key]);
    }
}
