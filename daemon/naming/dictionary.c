#include "naming/dictionary.h"

#include <string.h>
#include <xxhash.h>

#include "profile/profile.h"

#define IDLE_WINDOWS 2

void dictionary_add_stack(struct dictionary *dictionary, const struct stack_event *event) {
    struct table_entry *entry = table_insert(&dictionary->stacks, event->hash);
    if (!entry->pointer) {
        size_t frame_bytes = event->depth * sizeof(*event->frames);
        struct raw_stack *stack = entry->pointer = xcalloc(1, sizeof(*stack) + frame_bytes);
        stack->process = event->process;
        stack->depth = event->depth;
        stack->end = event->end;
        memcpy(stack->frames, event->frames, frame_bytes);
        dictionary->stack_bytes_added += frame_bytes;
    }
    ((struct raw_stack *)entry->pointer)->released = 0;
    expiry_touch(entry->pointer, dictionary->clock);
}

void dictionary_add_thread(struct dictionary *dictionary, const struct thread_event *event,
                           const char *cgroup) {
    struct table_entry *entry = table_insert(&dictionary->threads, event->hash);
    if (!entry->pointer) {
        size_t cgroup_bytes = strlen(cgroup) + 1;
        struct raw_thread *thread = entry->pointer = xcalloc(1, sizeof(*thread) + cgroup_bytes);
        thread->labels = event->labels;
        thread->origin = event->origin;
        memcpy(thread->cgroup, cgroup, cgroup_bytes);
    }
    expiry_touch(entry->pointer, dictionary->clock);
}

void dictionary_add_target(struct dictionary *dictionary, const struct target_event *event,
                           const char *path) {
    struct table_entry *entry = table_insert(&dictionary->targets, event->hash);
    if (!entry->pointer) {
        size_t path_bytes = strlen(path) + 1;
        struct raw_target *target = entry->pointer = xcalloc(1, sizeof(*target) + path_bytes);
        target->target = event->target;
        memcpy(target->path, path, path_bytes);
    }
    expiry_touch(entry->pointer, dictionary->clock);
}

uint64_t dictionary_add_labels(struct dictionary *dictionary, const struct thread_labels *labels,
                               const struct process_origin *origin, const char *cgroup) {
    struct thread_event event = {
        .hash = XXH3_64bits_withSeed(labels, sizeof(*labels), origin->elder_pid),
        .labels = *labels,
        .origin = *origin};
    dictionary_add_thread(dictionary, &event, cgroup);
    return event.hash;
}

/* Every entry begins with its expiry. */
static void *look_up(struct dictionary *dictionary, const struct table *table, uint64_t hash) {
    struct expiry *expiry = table_pointer(table, hash);
    if (expiry)
        expiry_touch(expiry, dictionary->clock);
    return expiry;
}

const struct raw_stack *dictionary_stack(struct dictionary *dictionary, uint64_t hash) {
    return look_up(dictionary, &dictionary->stacks, hash);
}

const struct raw_thread *dictionary_thread(struct dictionary *dictionary, uint64_t hash) {
    return look_up(dictionary, &dictionary->threads, hash);
}

const struct raw_target *dictionary_target(struct dictionary *dictionary, uint64_t hash) {
    return look_up(dictionary, &dictionary->targets, hash);
}

uint64_t dictionary_merge_thread(struct dictionary *dictionary, uint64_t hash, int64_t started_ns) {
    const struct raw_thread *thread = table_pointer(&dictionary->threads, hash);
    if (!thread)
        return HASH_NONE;
    struct thread_labels merged = {.cgroup_id = thread->labels.cgroup_id,
                                   .uid = thread->labels.uid,
                                   .is_kernel = thread->labels.is_kernel};
    memcpy(merged.comm, thread->labels.comm, strnlen(thread->labels.comm, COMM_BYTES));
    struct process_origin origin = {.elder_pid = thread->origin.elder_pid};
    if (thread->labels.tid != thread->labels.pid &&
        started_ns - (int64_t)thread->origin.started >= LASTING_NS) {
        merged.process = thread->labels.process;
        merged.pid = thread->labels.pid;
        strcpy(merged.name, MARKER_OMITTED);
        origin = thread->origin;
    }
    VECTOR_PUSH(&dictionary->merged, hash);
    return dictionary_add_labels(dictionary, &merged, &origin, thread->cgroup);
}

void dictionary_note_counted(struct dictionary *dictionary, uint64_t hash) {
    struct raw_thread *thread = table_pointer(&dictionary->threads, hash);
    if (thread)
        thread->counted = true;
}

void dictionary_release_stack(struct dictionary *dictionary, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&dictionary->stacks, hash);
    if (!stack || stack->held || stack->released)
        return;
    stack->released = dictionary->drains;
    capture_forget_hash(dictionary->capture, hash);
    VECTOR_PUSH(&dictionary->released, hash);
}

void dictionary_hold_stack(struct dictionary *dictionary, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&dictionary->stacks, hash);
    if (stack)
        stack->held = true;
}

void dictionary_begin_drain(struct dictionary *dictionary) {
    dictionary->drains++;
    dictionary->merged_before = dictionary->merged.count;
    dictionary->released_before = dictionary->released.count;
    dictionary->stack_bytes_added = 0;
}

static void drop_merged(struct dictionary *dictionary, uint64_t hash) {
    struct raw_thread *thread = table_pointer(&dictionary->threads, hash);
    if (!thread || thread->counted)
        return;
    capture_forget_hash(dictionary->capture, hash);
    table_remove(&dictionary->threads, hash);
    free(thread);
}

/* A stack that was sent and released again meanwhile waits for its later entry in the list. */
static void drop_released(struct dictionary *dictionary, uint64_t hash) {
    struct raw_stack *stack = table_pointer(&dictionary->stacks, hash);
    if (!stack || stack->held || !stack->released || stack->released == dictionary->drains)
        return;
    table_remove(&dictionary->stacks, hash);
    free(stack);
}

static void drop_first(struct dictionary *dictionary, hash_list *list, size_t count,
                       void (*drop)(struct dictionary *dictionary, uint64_t hash)) {
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        drop(dictionary, list->items[i]);
    VECTOR_REMOVE(list, 0, count);
}

void dictionary_end_drain(struct dictionary *dictionary) {
    drop_first(dictionary, &dictionary->merged, dictionary->merged_before, drop_merged);
    drop_first(dictionary, &dictionary->released, dictionary->released_before, drop_released);
}

static bool keep_entry(struct table_entry *entry, void *context) {
    struct dictionary *dictionary = context;
    enum expiry_step step = expiry_advance(entry->pointer, dictionary->clock, IDLE_WINDOWS);
    if (step == EXPIRY_RETIRE)
        capture_forget_hash(dictionary->capture, entry->key);
    return step != EXPIRY_FREE;
}

void dictionary_expire(struct dictionary *dictionary) {
    table_retain(&dictionary->stacks, keep_entry, dictionary, free);
    table_retain(&dictionary->threads, keep_entry, dictionary, free);
    table_retain(&dictionary->targets, keep_entry, dictionary, free);
}

void dictionary_clear(struct dictionary *dictionary) {
    table_free_values(&dictionary->stacks);
    table_free_values(&dictionary->threads);
    table_free_values(&dictionary->targets);
    VECTOR_FREE(&dictionary->merged);
    VECTOR_FREE(&dictionary->released);
}
