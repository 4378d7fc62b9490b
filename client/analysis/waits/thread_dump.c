#include "client/analysis/waits/thread_dump.h"

#include <ctype.h>

#include "base/units.h"

#define ROUNDING_NS (10 * NS_PER_MS)

void profile_keep_waits_at(struct profile *profile, int64_t end_ns) {
    VECTOR_RETAIN(sample, &profile->samples,
                  sample->unfinished && wait_reaches(sample_longest(sample).end_ns, end_ns));
}

struct sample_group {
    VECTOR(const struct sample *) samples;
    bool deadlocked;
    uint64_t longest_us;
};

typedef VECTOR(struct sample_group) group_list;

static int group_class(const struct sample_group *group) {
    enum reason reason = group->samples.items[0]->reason;
    return group->deadlocked ? 0 : reason_is_idle(reason) ? 2 : 1;
}

static int more_urgent_first(const void *left, const void *right) {
    const struct sample_group *a = left, *b = right;
    return COMPARE(group_class(a), group_class(b))         ?:
           COMPARE(b->samples.count, a->samples.count)     ?:
           COMPARE(b->longest_us, a->longest_us)           ?:
           COMPARE(a->samples.items[0], b->samples.items[0]);
}

static int longer_first(const void *left, const void *right) {
    const struct sample *const *a = left, *const *b = right;
    return COMPARE((*b)->longest_us, (*a)->longest_us) ?: COMPARE(*a, *b);
}

static group_list group_threads(const struct profile *profile, const struct table *deadlocked) {
    group_list groups = {0};
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        const struct thread *thread = &profile->threads.items[sample->thread];
        const struct label_set *labels = sample_labels(profile, sample);
        bool in_cycle = table_find(deadlocked, thread->tid);
        uint32_t alike[] = {thread->comm,      sample->stack, sample->reason,
                            labels->owner_tid, labels->state, in_cycle};
        struct sample_group *group =
            VECTOR_FOR_KEY(&groups, &positions, XXH3_64bits(alike, sizeof(alike)),
                           (struct sample_group){.deadlocked = in_cycle});
        VECTOR_PUSH(&group->samples, sample);
        group->longest_us = MAX(group->longest_us, sample->longest_us);
    }
    VECTOR_FOREACH(group, &groups)
        VECTOR_SORT(&group->samples, longer_first);
    VECTOR_SORT(&groups, more_urgent_first);
    return groups;
}

static struct thread_group thread_group_of(const struct sample_group *samples,
                                           const struct profile *profile,
                                           int64_t recording_since_ns, struct arena *arena) {
    const struct sample *first = samples->samples.items[0];
    const struct label_set *labels = sample_labels(profile, first);
    struct thread_group group = {
        .running = first->kind == KIND_CPU,
        .deadlocked = samples->deadlocked,
        .state = (char)(first->kind == KIND_CPU  ? 'R'
                        : isupper(labels->state) ? labels->state
                                                 : '?'),
        .reason = first->reason,
        .syscall = labels->syscall ? string_copy(arena, profile, labels->syscall) : NULL,
        .stack = frame_list_of(arena, profile, first->stack),
        .owner_tid = labels->owner_tid,
    };
    VECTOR_FOREACH(sample, &samples->samples) {
        bool older = (*sample)->longest_start_ns < recording_since_ns + ROUNDING_NS;
        VECTOR_PUSH(&group.threads, named_thread_of(arena, profile, (*sample)->thread));
        VECTOR_PUSH(&group.waits,
                    (struct thread_wait){(*sample)->longest_us, older && !group.running});
    }
    arena_adopt(arena, group.threads.items);
    arena_adopt(arena, group.waits.items);
    return group;
}

struct thread_dump *thread_dump_new(const struct profile *everyone, const struct profile *selected,
                                    int64_t time_ns, int64_t recording_since_ns) {
    struct thread_dump *dump = NEW(struct thread_dump);
    AUTO_TABLE wanted = {0};
    AUTO_TABLE by_tid = {0};
    AUTO_TABLE deadlocked = {0};
    VECTOR_FOREACH(sample, &selected->samples)
        weights_add(&wanted, sample_tid(selected, sample), 1);
    for (size_t i = 1; i < everyone->threads.count; i++)
        table_insert(&by_tid, everyone->threads.items[i].tid)->number = i;
    dump->time_ns = time_ns;
    dump->thread_count = wanted.count;
    dump->deadlocks = deadlocks_find(everyone, time_ns, &wanted, &deadlocked, &dump->arena);

    AUTO_VECTOR group_list groups = group_threads(selected, &deadlocked);
    VECTOR_FOREACH(samples, &groups) {
        struct thread_group group =
            thread_group_of(samples, selected, recording_since_ns, &dump->arena);
        uint32_t owner = group.owner_tid ? table_number(&by_tid, group.owner_tid) : 0;
        if (owner)
            group.owner = named_thread_of(&dump->arena, everyone, owner);
        VECTOR_PUSH(&dump->groups, group);
        VECTOR_FREE(&samples->samples);
    }
    arena_adopt(&dump->arena, dump->groups.items);
    return dump;
}

void thread_dump_free(struct thread_dump *dump) {
    if (dump)
        arena_clear(&dump->arena);
    free(dump);
}
