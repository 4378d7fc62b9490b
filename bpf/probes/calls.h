/* Counts the calls of a tracepoint, a kprobe or a uprobe, by stack.
 *
 * Every call is counted, so the totals of each thread are exact. Past the budget, a stack is taken
 * at random for one call in 2, 4, 8…, and the others are counted under the last stack that was
 * taken of their thread at the same place. The first call at a place has its own, within a second
 * budget, and past that the thread's last. The choice is independent for each call: in strata, the
 * distance to the next stack would depend on where this one is in the program's cycle. */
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

/* `key` is a probe's number, or a hash of that and a place. */
INLINE struct last_call *last_call_slot(struct task_struct *task, __u64 key) {
    __u32 index = hash_mix(hash_mix(0, task_number(task)), key) % LAST_CALLS;
    return bpf_map_lookup_elem(&last_calls, &index);
}

INLINE __u64 last_call_check(struct task_struct *task, __u64 key,
                             const struct thread_stacks *stacks) {
    __u64 hash = hash_mix(place_owner(task), key);
    hash = hash_mix(hash_mix(hash, ticks_ns() >> LAST_CALL_EPOCH_SHIFT), stacks->thread);
    return hash_mix(hash_mix(hash, stacks->user_stack), stacks->kernel_stack);
}

INLINE __u64 call_key_of_place(__u64 probe) {
    return hash_mix(place_of(registers_of_current()->sp), probe);
}

/* Count the call under the last stack of that key, if there is one. */
SUBPROGRAM int last_call_repeat(__u64 probe, __u64 key) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct last_call *slot = last_call_slot(task, key);
    if (!slot)
        return false;
    struct last_call last = *slot;
    if (last.check != last_call_check(task, key, &last.stacks))
        return false;
    probe_count(&last.stacks, COUNT_CALLS + probe, 1, 0);
    if (!probe_controls.has_calls_without_stack)
        probe_controls.has_calls_without_stack = true;
    return true;
}

SUBPROGRAM int last_call_store(const struct thread_stacks *stacks, __u64 key) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct last_call *slot = last_call_slot(task, key);
    if (stacks && slot)
        *slot = (struct last_call){*stacks, last_call_check(task, key, stacks)};
    return 0;
}

enum call_choice {
    CALL_IS_COUNTED,
    CALL_IS_SAMPLE,       /* its stack may stand for any call of its thread */
    CALL_IS_AT_NEW_PLACE, /* only for those of that place */
};

SUBPROGRAM int call_count_cheaply(__u64 probe) {
    struct probe_cpu *cpu = this_probe_cpu();
    if (!cpu)
        return CALL_IS_SAMPLE;
    struct estimator *rate = &cpu->calls[probe % PROBES_MAX];
    __u64 now = ticks_ns();
    estimator_review(rate, now, CALLS_BUDGET);
    if (!(bpf_get_prandom_u32() & (estimator_threshold(rate, CALL_THRESHOLDS) - 1))) {
        estimator_count_record(rate, CALL_THRESHOLDS, now, CALLS_BUDGET);
        return CALL_IS_SAMPLE;
    }
    if (last_call_repeat(probe, call_key_of_place(probe)))
        return CALL_IS_COUNTED;
    estimator_review(&cpu->new_places, now, NEW_PLACES_BUDGET);
    if (cpu->new_places.records < NEW_PLACES_BUDGET) {
        cpu->new_places.records++;
        return CALL_IS_AT_NEW_PLACE;
    }
    return last_call_repeat(probe, probe) ? CALL_IS_COUNTED : CALL_IS_SAMPLE;
}

/* `context` is as for probe_stacks_take(). */
INLINE void call_count(void *context, __u64 probe) {
    if (!probe_counts(bpf_get_current_task_btf()))
        return;
    int choice = call_count_cheaply(probe);
    if (choice == CALL_IS_COUNTED)
        return;
    struct scratch *scratch = probe_scratch_claim();
    if (!scratch) {
        probe_count(NULL, COUNT_CALLS + probe, 1, 0);
        return;
    }
    probe_stacks_take(scratch, context);
    probe_count(&scratch->key.stacks, COUNT_CALLS + probe, 1, EVENT_UNIT);
    last_call_store(&scratch->key.stacks, call_key_of_place(probe));
    if (choice == CALL_IS_SAMPLE)
        last_call_store(&scratch->key.stacks, probe);
    probe_scratch_release(scratch);
}
