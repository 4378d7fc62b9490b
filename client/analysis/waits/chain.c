#include "client/analysis/waits/chain.h"

#include "client/analysis/waits/cause.h"

#define STEPS_MAX 3

/* A scene keeps every thread's windows apart, so of a long range it has only this much, up to a
 * little past the end of the longest wait. */
#define SCENE_NS (10 * NS_PER_MINUTE)
#define SCENE_MARGIN_NS (2 * NS_PER_MINUTE)

static const char *const link_names[LINK_COUNT] = {"waker", "owner", "timer", "interrupt",
                                                   "outside"};

static void add_share(struct json_object *object, double share, const struct estimate *whole) {
    json_add_real(object, "share", share);
    json_add_uint(object, "records", whole->records);
    json_add_bool(object, "few_samples", estimate_has_few_samples(whole));
}

static void add_activity(struct json_object *object, struct scene *scene,
                         const struct verdict *verdict) {
    const struct activity *activity = verdict->activity;
    const struct sample *sample = activity->samples.items[0];
    json_add_string(object, "reason", sample->reason ? reason_names[sample->reason] : NULL);
    add_share(object, verdict->activity_share, &verdict->work);
    json_add_whereabouts(object, &scene->excerpts, &activity->crowd, sample);
    if (reason_is_runnable(sample->reason))
        json_add_cpus(object, scene, &activity->samples);
}

struct trail {
    struct scene *scene;
    const struct table *deadlocked;
    struct table followed; /* keys */
    struct json_object *chain;
    size_t number;      /* of the wait, from 1 */
    struct table *seen; /* by key: the lowest number of a wait that it is the cause of */
};

static void follow(struct trail *trail, const sample_list *waits) {
    struct scene *scene = trail->scene;
    CLEANUP(verdict_clear) struct verdict verdict = verdict_reach(scene, waits, &trail->followed);
    const struct suspect *suspect = verdict.suspect;
    if (!suspect)
        return;
    struct json_object *step = json_add_object(trail->chain, NULL);
    json_add_string(step, "link", link_names[suspect->link]);
    add_share(step, verdict.share, &verdict.waits);
    json_add_bool(step, "handed_on", verdict.handed_on);
    json_add_bool(step, "peers", verdict.peers);
    bool is_thread = suspect->link <= LINK_OWNER;
    json_add_threads(step, scene->profile, is_thread ? &suspect->crowd : &(struct crowd){0});
    json_add_place(step, &scene->excerpts, &suspect->crowd, false);

    uint32_t tid = scene_thread(scene, weights_heaviest(&suspect->crowd.threads))->tid;
    bool deadlocked = suspect->link == LINK_OWNER && table_find(trail->deadlocked, tid);
    json_add_bool(step, "deadlocked", deadlocked);
    if (!verdict.activity || deadlocked) {
        json_add(step, "activity", NULL);
        return;
    }
    add_activity(json_add_object(step, "activity"), scene, &verdict);
    weights_add(&trail->followed, verdict.activity->key, 1);
    const struct sample *sample = verdict.activity->samples.items[0];
    if (sample_is_blocked(sample) && json_object_array_length(trail->chain) == STEPS_MAX)
        return;
    struct table_entry *seen = table_insert(trail->seen, verdict.activity->key);
    seen->number = MIN(seen->number ?: SIZE_MAX, trail->number);
    if (sample_is_blocked(sample))
        follow(trail, &verdict.activity->samples);
}

/* The wait's samples, which in the scene have other indexes. */
static sample_list find_in_scene(struct scene *scene, const struct wait *wait,
                                 const struct profile *selected) {
    sample_list found = {0};
    AUTO_TABLE tids = {0};
    TABLE_FOREACH(thread, &wait->crowd.threads)
        weights_add(&tids, selected->threads.items[thread->key].tid, 1);
    TABLE_FOREACH(tid, &tids) {
        sample_list own = scene_samples(scene, tid->key);
        VECTOR_FOREACH(sample, &own)
            if ((*sample)->total && excerpt_key(&scene->excerpts, *sample) == wait->key)
                VECTOR_PUSH(&found, *sample);
    }
    return found;
}

static void add_chain(struct json_object *object, struct trail *trail, const struct wait *wait,
                      const struct profile *selected) {
    AUTO_VECTOR sample_list samples = find_in_scene(trail->scene, wait, selected);
    json_add_span(json_add_object(object, "followed"), trail->scene->range);
    trail->chain = json_add_array(object, "chain");
    weights_add(&trail->followed, wait->key, 1);
    if (sample_is_blocked(wait->longest))
        follow(trail, &samples);
    else if (samples.count)
        json_add_cpus(object, trail->scene, &samples);
    table_clear(&trail->followed);
}

static struct span scene_range(struct span covered, const struct wait *wait) {
    int64_t ended_ns = MIN(sample_longest(wait->longest).end_ns, covered.end_ns);
    int64_t start_ns = MIN(ended_ns + SCENE_MARGIN_NS, covered.end_ns) - SCENE_NS;
    start_ns = MAX(start_ns, covered.start_ns);
    return (struct span){start_ns, MIN(start_ns + SCENE_NS, covered.end_ns)};
}

static int ended_earlier_first(const void *left, const void *right) {
    const struct wait *const *a = left, *const *b = right;
    return COMPARE(sample_longest((*a)->longest).end_ns, sample_longest((*b)->longest).end_ns);
}

int json_add_chains(struct json_object *objects, const struct wait *waits, size_t count,
                    const struct answer *answer, const struct query *query,
                    const struct table *deadlocked) {
    AUTO_VECTOR VECTOR(const struct wait *) in_time = {0};
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&in_time, &waits[i]);
    VECTOR_SORT(&in_time, ended_earlier_first);

    AUTO(scene) *scene = NULL;
    AUTO_TABLE seen = {0};
    VECTOR_FOREACH(wait, &in_time) {
        int64_t ended_ns = MIN(sample_longest((*wait)->longest).end_ns, answer->covered.end_ns);
        if (!scene || ended_ns > scene->range.end_ns) {
            scene_free(MOVE(scene));
            int error = scene_read(answer, query, scene_range(answer->covered, *wait), &scene);
            if (error < 0)
                return error;
        }
        size_t index = *wait - waits;
        struct trail trail = {scene, deadlocked, .number = index + 1, .seen = &seen};
        add_chain(json_object_array_get_idx(objects, index), &trail, *wait, answer->profile);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t number = table_number(&seen, waits[i].key);
        json_add(json_object_array_get_idx(objects, i), "cause_of",
                 number && number <= i ? json_object_new_uint64(number) : NULL);
    }
    return 0;
}
