/* Counts the calls of a tracepoint, a kprobe or a uprobe, by stack.
 *
 * Every call is counted, so the totals of each thread are exact. Past the budget, a stack is taken
 * at random for one call in 2, 4, 8…, and the others are counted under the last stack that was
 * taken of their thread. The choice is independent for each call: in strata, the distance to the
 * next stack would depend on the place of this one in the program's cycle. */
#pragma once

#include "bpf/probes/counting.h"
#include "bpf/sched/thread_state.h"

#define CALL_THRESHOLDS ((struct thresholds){1, 20})
/* An entry lasts for 9 s at most, since the daemon forgets the stacks that a window lacks. */
#define LAST_CALL_EPOCH_SHIFT 33

struct last_call {
    struct thread_stacks stacks;
    __u64 check; /* of those and their owner: others share the slot, and other CPUs write to it */
};

DEFINE_MAP(last_calls, BPF_MAP_TYPE_ARRAY, __u32, struct last_call, 1, 0);

INLINE struct last_call *last_call_slot(struct task_struct *task, __u64 probe) {
    __u32 index = hash_mix(hash_mix(0, task_number(task)), probe) % LAST_CALLS;
    return bpf_map_lookup_elem(&last_calls, &index);
}

INLINE __u64 last_call_check(struct task_struct *task, __u64 probe,
                             const struct thread_stacks *stacks) {
    __u64 hash = hash_mix(process_hash(task->pid, task->start_time, task->self_exec_id), probe);
    hash = hash_mix(hash_mix(hash, ticks_ns() >> LAST_CALL_EPOCH_SHIFT), stacks->thread);
    return hash_mix(hash_mix(hash, stacks->user_stack), stacks->kernel_stack);
}

/* Count the call under its thread's last stack. False if it is to have a stack of its own. */
SUBPROGRAM int call_count_cheaply(__u64 probe) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct probe_cpu *cpu = this_probe_cpu();
    const struct last_call *slot = last_call_slot(task, probe);
    if (!cpu || !slot)
        return false;
    struct estimator *rate = &cpu->calls[probe % PROBES_MAX];
    __u64 now = ticks_ns();
    estimator_review(rate, now, CALLS_BUDGET);
    if (!(bpf_get_prandom_u32() & (estimator_threshold(rate, CALL_THRESHOLDS) - 1))) {
        estimator_count_record(rate, CALL_THRESHOLDS, now, CALLS_BUDGET);
        return false;
    }
    struct last_call last = *slot;
    if (last.check != last_call_check(task, probe, &last.stacks))
        return false;
    probe_count(&last.stacks, COUNT_CALLS + probe, 1, 0);
    return true;
}

SUBPROGRAM int call_count_with_stack(struct scratch *scratch, __u64 probe) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct last_call *slot = last_call_slot(task, probe);
    if (!scratch || !slot)
        return 0;
    probe_count(&scratch->key.stacks, COUNT_CALLS + probe, 1, EVENT_UNIT);
    *slot =
        (struct last_call){scratch->key.stacks, last_call_check(task, probe, &scratch->key.stacks)};
    return 0;
}

/* `context` is as for probe_stacks_take(). */
INLINE void call_count(void *context, __u64 probe) {
    if (!probe_counts(bpf_get_current_task_btf()) || call_count_cheaply(probe))
        return;
    struct scratch *scratch = probe_scratch_claim();
    if (!scratch) {
        probe_count(NULL, COUNT_CALLS + probe, 1, 0);
        return;
    }
    probe_stacks_take(scratch, context);
    call_count_with_stack(scratch, probe);
    probe_scratch_release(scratch);
}
