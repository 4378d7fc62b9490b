#include "record/leaks.h"

void leaks_note_window(struct leaks *leaks, const struct raw_window *raw) {
    VECTOR_PUSH(&leaks->windows, (struct past_window){raw->window, raw->end_monotonic_ns});
}

void leaks_note_shortened(struct leaks *leaks, uint64_t stack, uint64_t shortened) {
    if (shortened != stack)
        table_insert(&leaks->shortened, stack)->number = shortened;
}

void leaks_note_end(struct leaks *leaks, uint64_t process, int64_t time_ns) {
    table_insert(&leaks->ended, process)->number = time_ns;
}

void leaks_release(struct leaks *leaks, uint64_t process) {
    table_insert(&leaks->released, process)->number = true;
}

static bool still_counts(void *context, const struct held_key *key,
                         UNUSED const struct held_allocation *allocation) {
    return !table_find(&((struct leaks *)context)->released, key->process);
}

void leaks_prune(struct leaks *leaks, struct capture *capture) {
    if (leaks->released.count && capture_probe_controls(capture)->held > HELD_MAX / 16)
        capture_read_held(capture, still_counts, leaks);
}

struct collection_of_leaks {
    struct leaks *leaks;
    struct raw_window **raws; /* one for each of its windows */
};

static bool collect(void *context, const struct held_key *key,
                    const struct held_allocation *allocation) {
    const struct collection_of_leaks *collection = context;
    struct leaks *leaks = collection->leaks;
    if (!still_counts(leaks, key, allocation))
        return true;
    const struct past_window *windows = leaks->windows.items;
    size_t last = leaks->windows.count - 1;
    size_t at = FIRST_WHERE(i, last, windows[i].end_monotonic_ns > (int64_t)allocation->time);
    uint64_t end_ns =
        table_number(&leaks->ended, key->process) ?: (uint64_t)windows[last].end_monotonic_ns;
    struct raw_sample sample = {
        .key.stacks = allocation->stacks,
        .key.kind = COUNT_LEAK,
        .key.target = age_class_s((int64_t)(end_ns - allocation->time)),
        .value = {allocation->weight, allocation->events, .records = 1, .last_time = 1},
    };
    __u64 *user_stack = &sample.key.stacks.user_stack;
    *user_stack = table_number(&leaks->shortened, *user_stack) ?: *user_stack;
    raw_window_add(collection->raws[at], &sample,
                   &(struct count_time){.start = allocation->time, .weight = allocation->weight});
    return true;
}

void leaks_collect(struct leaks *leaks, struct capture *capture,
                   void (*take)(void *context, const struct raw_window *raw), void *context) {
    size_t count = leaks->windows.count;
    AUTO_FREE struct raw_window **raws = xcalloc(count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        raws[i] = NEW(struct raw_window);
        raws[i]->window = leaks->windows.items[i].window;
        raws[i]->window.parts = raws[i]->window.recorded_parts = 1U << KIND_LEAK;
        raws[i]->end_monotonic_ns = leaks->windows.items[i].end_monotonic_ns;
    }
    if (count)
        capture_read_held(capture, collect, &(struct collection_of_leaks){leaks, raws});
    for (size_t i = 0; i < count; i++) {
        take(context, raws[i]);
        raw_window_free(raws[i]);
    }
}

void leaks_clear(struct leaks *leaks) {
    VECTOR_FREE(&leaks->windows);
    table_clear(&leaks->shortened);
    table_clear(&leaks->ended);
    table_clear(&leaks->released);
}
