#include "client/analysis/waits/goroutine_dump.h"

#include "client/analysis/waits/holder.h"

static int group_class(const struct goroutine_group *group) {
    return group->has_work ? reason_is_idle(group->reason) : 2 + (group->reason == REASON_IDLE);
}

static int more_urgent_first(const void *left, const void *right) {
    const struct goroutine_group *a = left, *b = right;
    return COMPARE(group_class(a), group_class(b))
               ?: COMPARE(b->parked.goroutines, a->parked.goroutines);
}

/* A stored stack may end in MARKER_PARKED, which the lengths make needless. */
static uint32_t without_marker(const struct profile *profile, uint32_t stack) {
    return stack && strcmp(profile_leaf_name(profile, stack), MARKER_PARKED) == 0
               ? profile->stacks.items[stack].parent
               : stack;
}

goroutine_groups goroutine_groups_of(const struct profile *everyone, const struct profile *selected,
                                     int64_t length_ns, struct arena *arena) {
    goroutine_groups groups = {0};
    AUTO_TABLE positions = {0};
    AUTO_VECTOR VECTOR(struct table) by_target = {0};
    AUTO_EXCERPTS excerpts = {.profile = selected};
    VECTOR_FOREACH(sample, &selected->samples) {
        const struct label_set *labels = sample_labels(selected, sample);
        uint32_t stack = without_marker(selected, sample->stack);
        uint32_t alike[] = {selected->threads.items[sample->thread].pid, stack, sample->reason};
        struct goroutine_group *group =
            VECTOR_FOR_KEY(&groups, &positions, XXH3_64bits(alike, sizeof(alike)),
                           (struct goroutine_group){
                               .process = named_thread_of(arena, selected, sample->thread),
                               .reason = sample->reason,
                               .shortest_s = UINT32_MAX,
                               .stack = frame_list_of(arena, selected, stack),
                               .chain = sample->reason == REASON_LOCK
                                            ? holder_infer(everyone, alike[0],
                                                           excerpt_key(&excerpts, sample), arena)
                                            : (struct chain){.step_count = 0},
                           });
        group->has_work |= labels->work != WORK_NONE;
        group->parked.goroutines += (double)sample->total * NS_PER_US / (double)MAX(length_ns, 1);
        group->parked.longest_s = MAX(group->parked.longest_s, labels->parked_s);
        group->shortest_s = MIN(group->shortest_s, labels->parked_s);
        weights_add(VECTOR_SLOT(&by_target, (size_t)(group - groups.items)), labels->target,
                    sample->total);
    }
    for (size_t i = 0; i < by_target.count; i++) {
        VECTOR_AT(&groups, i)->targets = targets_rank(&by_target.items[i], selected, arena);
        table_clear(&by_target.items[i]);
    }
    VECTOR_SORT(&groups, more_urgent_first);
    arena_adopt(arena, groups.items);
    return groups;
}
