/* The last bound on cost, for when even the highest thresholds record too many waits. */
#pragma once

#include "bpf/sample/stacks.h"

INLINE bool walk_is_in_budget(void) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return false;
    __u64 now = bpf_ktime_get_ns();
    if (now - cpu->burst_since >= NS_PER_S) {
        cpu->burst_since = now;
        cpu->burst_walks = 0;
    }
    return ++cpu->burst_walks <= settings.burst_walks;
}

INLINE __u64 wait_user_stack_take(struct scratch *scratch, struct task_struct *task,
                                  bool budgeted) {
    if (!walk_prepare(scratch, task))
        return HASH_NONE;
    return budgeted && !walk_is_in_budget() ? HASH_SKIPPED : user_stack_take(&scratch->walk);
}
