#include "client/analysis/waits/thread_dump.h"

#include <ctype.h>

#include "base/units.h"

#define ROUNDING_NS (10 * NS_PER_MS)

void profile_keep_waits_at(struct profile *profile, int64_t end_ns) {
    VECTOR_RETAIN(sample, &profile->samples,
                  sample->unfinished && wait_reaches(sample_longest(sample).end_ns, end_ns));
}

static int longer_first(const void *left, const void *right) {
    const struct sample *const *a = left, *const *b = right;
    return COMPARE((*b)->longest_us, (*a)->longest_us) ?: COMPARE(*a, *b);
}

static int group_class(const struct thread_group *group) {
    return group->deadlocked ? 0 : reason_is_idle(group->longest->reason) ? 2 : 1;
}

static int more_urgent_first(const void *left, const void *right) {
    const struct thread_group *a = left, *b = right;
    return COMPARE(group_class(a), group_class(b)) ?: COMPARE(b->threads.count, a->threads.count) ?: longer_first(&a->longest, &b->longest);
}

static struct thread_group group_new(struct arena *arena, const struct profile *profile,
                                     const struct sample *sample, bool deadlocked) {
    const struct label_set *labels = sample_labels(profile, sample);
    bool running = sample->kind == KIND_CPU;
    return (struct thread_group){
        .longest = sample,
        .running = running,
        .deadlocked = deadlocked,
        .state = (char)(running                  ? 'R'
                        : isupper(labels->state) ? labels->state
                                                 : '?'),
        .syscall = labels->syscall ? profile_string(profile, labels->syscall) : NULL,
        .stack = frame_list_of(arena, profile, sample->stack),
        .owner_tid = labels->owner_tid,
    };
}

static void group_threads(struct thread_dump *dump, const struct profile *profile,
                          const struct table *deadlocked, int64_t recording_since_ns) {
    AUTO_VECTOR VECTOR(const struct sample *) samples = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        VECTOR_PUSH(&samples, sample);
    VECTOR_SORT(&samples, longer_first);

    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(each, &samples) {
        const struct sample *sample = *each;
        const struct thread *thread = &profile->threads.items[sample->thread];
        const struct label_set *labels = sample_labels(profile, sample);
        bool in_cycle = table_find(deadlocked, thread->tid);
        uint32_t alike[] = {thread->comm,
                            sample->stack,
                            sample->reason,
                            labels->owner_tid,
                            labels->state,
                            in_cycle,
                            sample_lock(profile, sample)};
        struct thread_group *group =
            VECTOR_FOR_KEY(&dump->groups, &positions, XXH3_64bits(alike, sizeof(alike)),
                           group_new(&dump->arena, profile, sample, in_cycle));
        bool older = !group->running && sample->longest_start_ns < recording_since_ns + ROUNDING_NS;
        VECTOR_PUSH(&group->threads, named_thread_of(&dump->arena, profile, sample->thread));
        VECTOR_PUSH(
            &group->waits,
            (struct thread_wait){sample->longest_us, older, labels->target,
                                 labels->target ? profile_string(profile, labels->target) : NULL});
    }
    VECTOR_SORT(&dump->groups, more_urgent_first);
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

    group_threads(dump, selected, &deadlocked, recording_since_ns);
    VECTOR_FOREACH(group, &dump->groups) {
        if (group->owner_tid && table_find(&by_tid, group->owner_tid))
            group->owner =
                named_thread_of(&dump->arena, everyone, table_number(&by_tid, group->owner_tid));
        AUTO_TABLE counts = {0};
        VECTOR_FOREACH(wait, &group->waits)
            weights_add(&counts, wait->target, 1);
        group->targets = targets_rank(&counts, selected, &dump->arena);
        arena_adopt(&dump->arena, group->threads.items);
        arena_adopt(&dump->arena, group->waits.items);
    }
    arena_adopt(&dump->arena, dump->groups.items);
    return dump;
}

void thread_dump_free(struct thread_dump *dump) {
    if (dump)
        arena_clear(&dump->arena);
    free(dump);
}
