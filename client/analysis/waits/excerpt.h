/* Cuts stacks down to the frames that tell, and by them says which waits are the same. */
#pragma once

#include "base/table.h"
#include "profile/profile.h"

#define EXCERPT_FRAMES 8

/* Leaf first: perhaps the kernel's function, then the library call, then the program's own. */
struct excerpt {
    uint32_t frames[EXCERPT_FRAMES];
    unsigned count;
    unsigned kernel_count;
    unsigned identifying_count; /* the frames past these are only the callers' callers */
};

/* Set `profile`, and leave the rest zero. */
struct excerpts {
    const struct profile *profile;
    struct table roles, keys;
};

void excerpts_clear(struct excerpts *excerpts);
#define AUTO_EXCERPTS CLEANUP(excerpts_clear) struct excerpts

/* A stack without user frames has kernel frames whatever `with_kernel` says. */
struct excerpt excerpt_of(struct excerpts *excerpts, uint32_t stack, bool with_kernel);

/* Whether the kernel's frames add anything to the sample's reason and library call. */
bool sample_kernel_tells(const struct profile *profile, const struct sample *sample);

/* Equal, in any profile, for one process name, reason and place in the program. Never 0. Running
 * and waiting for a CPU have no place. */
uint64_t excerpt_key(struct excerpts *excerpts, const struct sample *sample);

/* The same for the place from which the sample's waker woke it. */
uint64_t excerpt_waker_key(struct excerpts *excerpts, const struct sample *sample);

static inline bool reason_is_runnable(enum reason reason) {
    return reason == REASON_RUNQUEUE || reason == REASON_THROTTLED;
}

static inline bool sample_is_blocked(const struct sample *sample) {
    return sample->kind == KIND_OFFCPU && !reason_is_runnable(sample->reason);
}

/* When the longest of its waits was, as far as the sample saw it. */
static inline struct span sample_longest(const struct sample *sample) {
    int64_t end_ns;
    if (__builtin_mul_overflow(sample->longest_us, 1000, &end_ns) ||
        __builtin_add_overflow(end_ns, MAX(sample->longest_start_ns, 0), &end_ns))
        end_ns = INT64_MAX;
    return (struct span){MAX(sample->longest_start_ns, 0), end_ns};
}
