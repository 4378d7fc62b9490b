#include "record/catalog.h"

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
    }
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
    struct thread_event pool = {.labels = {.cgroup_id = thread->labels.cgroup_id,
                                           .uid = thread->labels.uid,
                                           .is_kernel = thread->labels.is_kernel}};
    memcpy(pool.labels.comm, thread->labels.comm, strnlen(thread->labels.comm, COMM_BYTES));
    pool.hash = XXH3_64bits(&pool.labels, sizeof(pool.labels));
    catalog_add_thread(catalog, &pool, thread->cgroup);
    VECTOR_PUSH(&catalog->pooled, hash);
    return pool.hash;
}

void catalog_note_counted(struct catalog *catalog, uint64_t hash) {
    struct raw_thread *thread = table_pointer(&catalog->threads, hash);
    if (thread)
        thread->counted = true;
}

void catalog_drop_pooled(struct catalog *catalog, size_t count) {
    if (!count)
        return;
    uint64_t *hashes = catalog->pooled.items;
    for (size_t i = 0; i < count; i++) {
        struct raw_thread *thread = table_pointer(&catalog->threads, hashes[i]);
        if (thread && !thread->counted) {
            capture_forget_hash(catalog->capture, hashes[i]);
            table_remove(&catalog->threads, hashes[i]);
            free(thread);
        }
    }
    catalog->pooled.count -= count;
    memmove(hashes, hashes + count, catalog->pooled.count * sizeof(*hashes));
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
}
