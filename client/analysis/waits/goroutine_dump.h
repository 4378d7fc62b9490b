/* For `lookback stacks`: where the parked goroutines are, with equal stacks grouped. */
#pragma once

#include "client/analysis/waits/chain.h"

/* Goroutines of one process that agree in stack and reason. */
struct goroutine_group {
    struct named_thread process;
    enum reason reason;
    bool has_work;
    struct parked parked;
    uint32_t shortest_s; /* as parked.longest_s */
    frame_list stack;
    target_list targets;
    struct chain chain; /* to the likely holder of their mutex */
};

typedef VECTOR(struct goroutine_group) goroutine_groups;

/* The profiles have HOLDER_DETAIL for so long a time: all goroutines, and those to show. Those
 * with work come first, else the largest groups. The result is in the arena. */
goroutine_groups goroutine_groups_of(const struct profile *everyone, const struct profile *selected,
                                     int64_t length_ns, struct arena *arena);
