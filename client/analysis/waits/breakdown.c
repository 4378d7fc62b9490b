#include "client/analysis/waits/breakdown.h"

#include "client/cli/times.h"
#include "profile/folded.h"

static int heavier_first(const void *left, const void *right) {
    const struct table_entry *a = left, *b = right;
    return COMPARE(b->number, a->number) ?: COMPARE(a->key, b->key);
}

uint64_t weights_heaviest(const struct table *weights) {
    struct table_entry best = {0};
    TABLE_FOREACH(entry, weights)
        if (heavier_first(entry, &best) < 0)
            best = *entry;
    return best.key;
}

struct table_entry *weights_sorted(const struct table *weights) {
    struct table_entry *sorted = xcalloc(weights->count + 1, sizeof(*sorted));
    size_t count = 0;
    TABLE_FOREACH(entry, weights)
        sorted[count++] = *entry;
    qsort(sorted, count, sizeof(*sorted), heavier_first);
    return sorted;
}

void crowd_add(struct crowd *crowd, uint32_t thread, uint32_t stack, uint64_t weight) {
    weights_add(&crowd->threads, thread, weight);
    weights_add(&crowd->stacks, stack, weight);
    crowd->total += weight;
}

void crowd_clear(struct crowd *crowd) {
    table_clear(&crowd->threads);
    table_clear(&crowd->stacks);
}

void json_add_thread(struct json_object *object, const struct profile *profile, uint32_t index) {
    const struct thread *thread = &profile->threads.items[index];
    json_add_uint(object, "pid", thread->pid);
    json_add_uint(object, "tid", thread->tid);
    json_add_string(object, "comm", profile_string(profile, thread->comm));
    if (thread->script)
        json_add_string(object, "script", profile_string(profile, thread->script));
    json_add_string(object, "name", profile_string(profile, thread->name));
}

void json_add_threads(struct json_object *object, const struct profile *profile,
                      const struct crowd *crowd) {
    struct json_object *threads = json_add_array(object, "threads");
    AUTO_FREE struct table_entry *sorted = weights_sorted(&crowd->threads);
    AUTO_TABLE listed = {0}; /* a thread that was renamed has an entry for each name */
    for (size_t i = 0; i < crowd->threads.count; i++)
        if (!table_insert(&listed, profile->threads.items[sorted[i].key].tid)->number++)
            json_add_thread(json_add_object(threads, NULL), profile, sorted[i].key);
}

static void add_frame(struct json_object *frames, const struct profile *profile, uint32_t index) {
    const struct frame *frame = &profile->frames.items[index];
    AUTO_FREE char *text = folded_frame(profile_string(profile, frame->name), frame->kind);
    json_add_string(frames, NULL, text);
}

void json_add_stack(struct json_object *object, const struct profile *profile, uint32_t stack) {
    struct json_object *frames = json_add_array(object, "stack");
    for (; stack; stack = profile->stacks.items[stack].parent)
        add_frame(frames, profile, profile->stacks.items[stack].frame);
}

static void add_place(struct json_object *object, const struct profile *profile,
                      const struct excerpt *excerpt, uint32_t stack) {
    struct json_object *frames = json_add_array(object, "frames");
    for (unsigned i = 0; i < excerpt->count; i++)
        add_frame(frames, profile, excerpt->frames[i]);
    json_add_stack(object, profile, stack);
}

void json_add_place(struct json_object *object, struct excerpts *excerpts,
                    const struct crowd *crowd, bool with_kernel) {
    uint32_t stack = weights_heaviest(&crowd->stacks);
    struct excerpt typical = excerpt_of(excerpts, stack, with_kernel);
    uint64_t sharing[EXCERPT_FRAMES] = {0};
    TABLE_FOREACH(entry, &crowd->stacks) {
        struct excerpt other = excerpt_of(excerpts, entry->key, with_kernel);
        for (unsigned i = typical.kernel_count, j = other.kernel_count;
             i < typical.count && j < other.count && typical.frames[i] == other.frames[j]; i++, j++)
            sharing[i] += entry->number;
    }
    while (typical.count > typical.identifying_count &&
           sharing[typical.count - 1] <= crowd->total / 2)
        typical.count--;
    add_place(object, excerpts->profile, &typical, stack);
}

/* The leaves of samples of running vary, so this is the deepest function that has most of them. */
static void add_hot_place(struct json_object *object, struct excerpts *excerpts,
                          const struct crowd *crowd, bool with_kernel) {
    const struct stack *nodes = excerpts->profile->stacks.items;
    AUTO_TABLE totals = {0};
    TABLE_FOREACH(entry, &crowd->stacks)
        for (uint32_t node = entry->key; node; node = nodes[node].parent)
            weights_add(&totals, node, entry->number);
    /* Those with over half lie on one path, along which indexes rise. */
    uint32_t deepest = 0;
    TABLE_FOREACH(entry, &totals)
        if (entry->number > crowd->total / 2)
            deepest = MAX(deepest, entry->key);
    struct excerpt excerpt = excerpt_of(excerpts, deepest, with_kernel);
    add_place(object, excerpts->profile, &excerpt, deepest);
}

void json_add_whereabouts(struct json_object *object, struct excerpts *excerpts,
                          const struct crowd *crowd, const struct sample *sample) {
    if (sample_is_blocked(sample))
        json_add_place(object, excerpts, crowd, sample_kernel_tells(excerpts->profile, sample));
    else
        add_hot_place(object, excerpts, crowd, sample_kernel_tells(excerpts->profile, sample));
}

void json_add_moment(struct json_object *object, const char *key, int64_t ns) {
    AUTO_FREE char *exact_key = xasprintf("%s_ns", key);
    json_add_string(object, key, time_iso_text(ns).text);
    json_add_int(object, exact_key, ns);
}
