#include "client/analysis/waits/breakdown.h"

#include "profile/folded.h"

void breakdown_add(struct breakdown *breakdown, uint32_t thread, uint32_t stack, uint64_t weight) {
    weights_add(&breakdown->threads, thread, weight);
    weights_add(&breakdown->stacks, stack, weight);
    breakdown->total += weight;
}

void breakdown_clear(struct breakdown *breakdown) {
    table_clear(&breakdown->threads);
    table_clear(&breakdown->stacks);
}

const char *string_copy(struct arena *arena, const struct profile *profile, uint32_t string) {
    const char *text = profile_string(profile, string);
    return arena_copy(arena, text, strlen(text) + 1);
}

struct named_thread named_thread_of(struct arena *arena, const struct profile *profile,
                                    uint32_t index) {
    const struct thread *thread = &profile->threads.items[index];
    return (struct named_thread){
        .pid = thread->pid,
        .tid = thread->tid,
        .comm = string_copy(arena, profile, thread->comm),
        .program = string_copy(arena, profile, thread->program ?: thread->comm),
        .name = string_copy(arena, profile, thread->name),
        .script = thread->script ? string_copy(arena, profile, thread->script) : NULL,
        .unit = thread->unit ? string_copy(arena, profile, thread->unit) : NULL,
    };
}

thread_list breakdown_threads(const struct breakdown *breakdown, const struct profile *profile,
                              struct arena *arena) {
    thread_list threads = {0};
    AUTO_FREE struct table_entry *sorted = weights_sorted(&breakdown->threads);
    AUTO_TABLE listed = {0}; /* a thread that was renamed has an entry for each name */
    for (size_t i = 0; i < breakdown->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[sorted[i].key];
        if (!table_insert(&listed, (uint64_t)thread->pid << 32 | thread->tid)->number++)
            VECTOR_PUSH(&threads, named_thread_of(arena, profile, sorted[i].key));
    }
    arena_adopt(arena, threads.items);
    return threads;
}

static struct named_frame named_frame_of(struct arena *arena, const struct profile *profile,
                                         uint32_t index) {
    const struct frame *frame = &profile->frames.items[index];
    char *text = folded_frame(profile_string(profile, frame->name), frame->kind);
    return (struct named_frame){.text = arena_adopt(arena, text), .kind = frame->kind};
}

frame_list frame_list_of(struct arena *arena, const struct profile *profile, uint32_t stack) {
    frame_list frames = {0};
    for (; stack; stack = profile->stacks.items[stack].parent)
        VECTOR_PUSH(&frames, named_frame_of(arena, profile, profile->stacks.items[stack].frame));
    arena_adopt(arena, frames.items);
    return frames;
}

static struct typical_stack typical_stack_of(struct arena *arena, const struct profile *profile,
                                             const struct excerpt *excerpt, uint32_t stack) {
    struct typical_stack typical = {.whole = frame_list_of(arena, profile, stack)};
    for (unsigned i = 0; i < excerpt->count; i++) {
        struct named_frame frame = named_frame_of(arena, profile, excerpt->frames[i]);
        frame.first_own = i + 1 == excerpt->own_count;
        frame.gap_after = excerpt->gap_after[i];
        VECTOR_PUSH(&typical.excerpt, frame);
    }
    arena_adopt(arena, typical.excerpt.items);
    return typical;
}

/* With debug files, a function has a frame for each of its addresses. */
static bool have_one_name(const struct profile *profile, uint32_t frame, uint32_t other) {
    return profile->frames.items[frame].name == profile->frames.items[other].name;
}

/* More than this is nearly all of the weight. */
static uint64_t nine_tenths(const struct breakdown *breakdown) {
    return breakdown->total - breakdown->total / 10 - 1;
}

struct typical_stack breakdown_heaviest_stack(const struct breakdown *breakdown,
                                              struct excerpts *excerpts, bool with_kernel,
                                              struct arena *arena) {
    uint32_t stack = weights_heaviest(&breakdown->stacks);
    struct excerpt typical = excerpt_of(excerpts, stack, with_kernel);
    uint64_t sharing[EXCERPT_FRAMES] = {0}, sharing_kernel = 0;
    TABLE_FOREACH(entry, &breakdown->stacks) {
        struct excerpt other = excerpt_of(excerpts, entry->key, with_kernel);
        if (have_one_name(excerpts->profile, typical.frames[0], other.frames[0]))
            sharing_kernel += entry->number;
        for (unsigned i = typical.kernel_count, j = other.kernel_count;
             i < typical.count && j < other.count &&
             have_one_name(excerpts->profile, typical.frames[i], other.frames[j]);
             i++, j++)
            sharing[i] += entry->number;
    }
    if (with_kernel && typical.kernel_count && sharing_kernel <= nine_tenths(breakdown))
        return breakdown_heaviest_stack(breakdown, excerpts, false, arena);
    while (typical.count > typical.identifying_count &&
           sharing[typical.count - 1] <= nine_tenths(breakdown))
        typical.count--;
    return typical_stack_of(arena, excerpts->profile, &typical, stack);
}

/* A stack that was not blocked is the deepest that more than `least` of the weight passes through,
 * which is half or more. */
static struct typical_stack stack_of_more_than(const struct breakdown *breakdown, uint64_t least,
                                               struct excerpts *excerpts,
                                               const struct sample *sample, struct arena *arena) {
    bool with_kernel = sample_needs_kernel_frame(excerpts->profile, sample);
    if (sample_is_blocked(sample))
        return breakdown_heaviest_stack(breakdown, excerpts, with_kernel, arena);

    const struct stack *nodes = excerpts->profile->stacks.items;
    AUTO_TABLE totals = {0};
    TABLE_FOREACH(entry, &breakdown->stacks)
        for (uint32_t node = entry->key; node; node = nodes[node].parent)
            weights_add(&totals, node, entry->number);
    /* Those nodes lie on one path, along which indexes rise. */
    uint32_t deepest = 0;
    TABLE_FOREACH(entry, &totals)
        if (entry->number > least)
            deepest = MAX(deepest, entry->key);
    struct excerpt excerpt = excerpt_of(excerpts, deepest, with_kernel);
    /* That threads have the C library's start in common says nothing. */
    if (!excerpt.own_count && !excerpt.kernel_count)
        excerpt.count = 0;
    return typical_stack_of(arena, excerpts->profile, &excerpt, deepest);
}

struct typical_stack breakdown_typical_stack(const struct breakdown *breakdown,
                                             struct excerpts *excerpts, const struct sample *sample,
                                             struct arena *arena) {
    return stack_of_more_than(breakdown, breakdown->total / 2, excerpts, sample, arena);
}

struct typical_stack breakdown_shared_stack(const struct breakdown *breakdown,
                                            struct excerpts *excerpts, const struct sample *sample,
                                            struct arena *arena) {
    return stack_of_more_than(breakdown, nine_tenths(breakdown), excerpts, sample, arena);
}
