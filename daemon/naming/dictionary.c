#include "naming/dictionary.h"

#include <string.h>
#include <xxhash.h>

#define IDLE_WINDOWS 2

enum age_step age_advance(struct age *age, const struct aging *aging, uint64_t idle_windows) {
    if (age->retired)
        return aging->finished >= age->retired ? AGE_FREE : AGE_KEEP;
    if (aging->open <= age->used + idle_windows)
        return AGE_KEEP;
    age->retired = aging->open + 1;
    return AGE_RETIRE;
}

void catalog_add_stack(struct catalog *catalog, const struct stack_event *event) {
    struct table_entry *entry = table_insert(&catalog->stacks, event->hash);
    if (!entry->pointer) {
        size_t frame_bytes = event->depth * sizeof(*event->frames);
        struct raw_stack *stack = entry->pointer = xcalloc(1, sizeof(*stack) + frame_bytes);
        stack->process = event->process;
        stack->depth = event->depth;
        stack->end = event->end;
        memcpy(stack->frames, event->frames, frame_bytes);
        catalog->stack_bytes_added += frame_bytes;
    }
    ((struct raw_stack *)entry->pointer)->released = 0;
    age_touch(entry->pointer, catalog->aging);
}

void catalog_add_thread(struct catalog *catalog, const struct thread_event *event,
                        const char *cgroup) {
    struct table_entry *entry = table_insert(&catalog->threads, event->hash);
    if (!entry->pointer) {
        size_t cgroup_bytes = strlen(cgroup) + 1;
        struct raw_thread *thread = entry->pointer = xcalloc(1, sizeof(*thread) + cgroup_bytes);
        thread->labels = event->labels;
        memcpy(thread->cgroup, cgroup, cgroup_bytes);
    }
    age_touch(entry->pointer, catalog->aging);
}

uint64_t catalog_add_labels(struct catalog *catalog, const struct thread_labels *labels,
                            const char *cgroup) {
    struct thread_event event = {.hash = XXH3_64bits(labels, sizeof(*labels)), .labels = *labels};
    catalog_add_thread(catalog, &event, cgroup);
    return event.hash;
}

/* Both kinds of entry begin with their age. */
static void *look_up(struct catalog *catalog, const struct table *table, uint64_t hash) {
    struct age *age = table_pointer(table, hash);
    if (age)
        age_touch(age, catalog->aging);
    return age;
}

const struct raw_stack *catalog_stack(struct catalog *catalog, uint64_t hash) {
    return look_up(catalog, &catalog->stacks, hash);
}

const struct raw_thread *catalog_thread(struct catalog *catalog, uint64_t hash) {
    return look_up(catalog, &catalog->threads, hash);
}

uint64_t catalog_pool_thread(struct catalog *catalog, uint64_t hash) {
    const struct raw_thread *thread = table_pointer(&catalog->threads, hash);
    if (!thread)
        return HASH_NONE;
    struct thread_labels pool = {.cgroup_id = thread->labels.cgroup_id,
                                 .uid = thread->labels.uid,
                                 .is_kernel = thread->labels.is_kernel};
    memcpy(pool.comm, thread->labels.comm, strnlen(thread->labels.comm, COMM_BYTES));
    VECTOR_PUSH(&catalog->pooled, hash);
    return catalog_add_labels(catalog, &pool, thread->cgroup);
}

void catalog_note_counted(struct catalog *catalog, uint64_t hash) {
    struct raw_thread *thread = table_pointer(&catalog->threads, hash);
    if (thread)
        thread->counted = true;
}

void catalog_release_stack(struct catalog *catalog, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&catalog->stacks, hash);
    if (!stack || stack->held || stack->released)
        return;
    stack->released = catalog->drains;
    capture_forget_hash(catalog->capture, hash);
    VECTOR_PUSH(&catalog->released, hash);
}

void catalog_hold_stack(struct catalog *catalog, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&catalog->stacks, hash);
    if (stack)
        stack->held = true;
}

void catalog_begin_drain(struct catalog *catalog) {
    catalog->drains++;
    catalog->pooled_before = catalog->pooled.count;
    catalog->released_before = catalog->released.count;
    catalog->stack_bytes_added = 0;
}

static void drop_pooled(struct catalog *catalog, uint64_t hash) {
    struct raw_thread *thread = table_pointer(&catalog->threads, hash);
    if (!thread || thread->counted)
        return;
    capture_forget_hash(catalog->capture, hash);
    table_remove(&catalog->threads, hash);
    free(thread);
}

/* One that was sent and released again meanwhile waits for its later entry in the list. */
static void drop_released(struct catalog *catalog, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&catalog->stacks, hash);
    if (!stack || stack->held || !stack->released || stack->released == catalog->drains)
        return;
    table_remove(&catalog->stacks, hash);
    free(stack);
}

static void drop_first(struct catalog *catalog, hash_list *list, size_t count,
                       void (*drop)(struct catalog *catalog, uint64_t hash)) {
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        drop(catalog, list->items[i]);
    VECTOR_REMOVE(list, 0, count);
}

void catalog_end_drain(struct catalog *catalog) {
    drop_first(catalog, &catalog->pooled, catalog->pooled_before, drop_pooled);
    drop_first(catalog, &catalog->released, catalog->released_before, drop_released);
}

static bool keep_entry(struct table_entry *entry, void *context) {
    struct catalog *catalog = context;
    enum age_step step = age_advance(entry->pointer, catalog->aging, IDLE_WINDOWS);
    if (step == AGE_RETIRE)
        capture_forget_hash(catalog->capture, entry->key);
    if (step == AGE_FREE)
        free(entry->pointer);
    return step != AGE_FREE;
}

void catalog_forget_old(struct catalog *catalog) {
    table_retain(&catalog->stacks, keep_entry, catalog);
    table_retain(&catalog->threads, keep_entry, catalog);
}

void catalog_clear(struct catalog *catalog) {
    table_free_values(&catalog->stacks);
    table_free_values(&catalog->threads);
    VECTOR_FREE(&catalog->pooled);
    VECTOR_FREE(&catalog->released);
}
