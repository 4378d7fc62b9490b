#include "client/analysis/waits/pools.h"

#include "client/analysis/waits/frame_class.h"
#include "profile/track.h"

#define CONCURRENT "java.util.concurrent."

enum gate {
    GATE_NONE,
    GATE_QUEUE, /* or a condition of the program's own */
    GATE_SEMAPHORE,
};

/* What the innermost method outside the platform's library has called. */
static enum gate gate_of(const struct profile *profile, const struct sample *sample) {
    uint32_t node = sample->reason == REASON_CONDITION ? sample->stack : 0;
    for (; node; node = profile->stacks.items[node].parent) {
        const struct frame *frame = profile_leaf(profile, node);
        if (frame->kind != FRAME_JIT)
            continue;
        struct text name = text_of(profile_string(profile, frame->name));
        if (frame_origin_of(profile, frame) != ORIGIN_RUNTIME)
            break;
        if (text_starts(name, CONCURRENT "Semaphore."))
            return GATE_SEMAPHORE;
        if (text_starts(name, CONCURRENT) &&
            (text_find(name, "$ConditionObject.") || text_find(name, "Queue.")))
            return GATE_QUEUE;
    }
    return GATE_NONE;
}

bool sample_may_await_pool(const struct profile *profile, const struct sample *sample) {
    return gate_of(profile, sample) != GATE_NONE;
}

/* A library's idle workers have none of the program's methods on their stacks. */
static bool is_in_program(const struct profile *profile, uint32_t node) {
    for (; node; node = profile->stacks.items[node].parent)
        if (profile_leaf(profile, node)->kind == FRAME_JIT &&
            frame_origin_of(profile, profile_leaf(profile, node)) == ORIGIN_PROGRAM)
            return true;
    return false;
}

/* Jetty's workers take turns in its poll. */
bool sample_is_between_jobs(const struct profile *profile, const struct sample *sample) {
    if (sample->reason != REASON_IDLE && sample->reason != REASON_POLL)
        return false;
    uint32_t node = sample->stack;
    while (node && profile_leaf(profile, node)->kind != FRAME_JIT)
        node = profile->stacks.items[node].parent;
    return node && (sample->reason == REASON_IDLE || !is_in_program(profile, node));
}

/* The waiters of a queue also wake each other when work comes in a burst, and those of a barrier
 * always do, but from where they wait. A semaphore's permits are handed on in that way too. */
static bool may_give_back(struct excerpts *excerpts, const struct sample *sample) {
    enum gate gate = gate_of(excerpts->profile, sample);
    return gate && is_in_program(excerpts->profile, sample->stack) &&
           (gate == GATE_SEMAPHORE || !excerpt_is_woken_from_its_place(excerpts, sample));
}

/* Threads that wait for work are woken by others, who bring it. Those that wait for a pool are
 * woken by each other, as they give back what they took. */
struct table pools_find(const struct profile *profile) {
    AUTO_EXCERPTS excerpts = {.profile = profile};
    AUTO_TABLE waiters = {0};
    AUTO_TABLE verdicts = {0}; /* by both stacks: one more than may_give_back() */
    struct table pooled_us = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample->reason == REASON_CONDITION && sample->waker)
            weights_add(&waiters, excerpt_key(&excerpts, sample) + sample_tid(profile, sample), 1);
    VECTOR_FOREACH(sample, &profile->samples) {
        if (sample->reason != REASON_CONDITION || !sample->waker)
            continue;
        uint64_t key = excerpt_key(&excerpts, sample);
        if (!table_find(&waiters, key + profile->threads.items[sample->waker].tid))
            continue;
        struct table_entry *verdict =
            table_insert(&verdicts, (uint64_t)sample->stack << 32 | sample->waker_stack);
        verdict->number = verdict->number ?: 1U + may_give_back(&excerpts, sample);
        if (verdict->number > 1)
            weights_add(&pooled_us, key, sample->total);
    }
    return pooled_us;
}
