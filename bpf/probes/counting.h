/* What all probes share: their working memory, the taking of a stack, and its count.
 *
 * A probe can run in an interrupt on top of another, and a uprobe's program can be preempted. So
 * they claim their working memory from a few slots on each CPU. */
#pragma once

#include "bpf/base/scope.h"
#include "bpf/probes/places.h"
#include "bpf/sample/counts.h"
#include "bpf/sample/estimator.h"
#include "bpf/sample/stacks.h"

#define PROBE_SLOTS 4
#define PROBED_PLACES 256

struct probe_cpu {
    struct estimator calls[PROBES_MAX]; /* only their levels count: see calls.h */
    struct estimator bytes;             /* likewise: see bytes.h */
    struct estimator new_places;        /* only its count of records: see calls.h */
    __u64 places[PROBED_PLACES];        /* see overhead.h */
};

DEFINE_MAP(probe_cpus, BPF_MAP_TYPE_ARRAY, __u32, struct probe_cpu, 1, 0);

struct probe_controls probe_controls SEC(".data.probes");

INLINE struct probe_cpu *this_probe_cpu(void) {
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&probe_cpus, &cpu);
}

INLINE const struct saved_registers *registers_of_current(void) {
    return (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* What a task does as it stops for the launcher is not its own doing. One that is followed is left
 * at its death, as by perf, and so without its last switch. */
INLINE bool probe_counts(struct task_struct *task) {
    const struct cpu_state *cpu = cpu_of_current(task);
    __u32 state = task->__state;
    return probe_controls.is_counting && cpu && !cpu->is_left_out && task_in_scope(task) &&
           !task_is_held(task, state) && !(settings.probes.follows_pids && state & TASK_DEAD);
}

INLINE struct scratch *probe_scratch_claim(void) {
    for (__u32 slot = SCRATCH_SLOTS; slot < SCRATCH_SLOTS + PROBE_SLOTS; slot++) {
        struct scratch *scratch = scratch_get(slot);
        if (scratch && !__sync_lock_test_and_set(&scratch->is_claimed, true))
            return scratch;
    }
    return NULL;
}

INLINE void probe_scratch_release(struct scratch *scratch) {
    __sync_lock_test_and_set(&scratch->is_claimed, false);
}

/* Fill in scratch->key.stacks for the current task. Without a context there is no kernel stack. */
INLINE void probe_stacks_take(struct scratch *scratch, void *context) {
    stacks_take(scratch, bpf_get_current_task_btf(), context, context);
    place_note_walk(&scratch->walk);
}

/* Weight without `events` is no record of its own, and has no time. Weight without a thread is
 * lost. */
SUBPROGRAM int probe_count(const struct thread_stacks *stacks, __u64 kind, __u64 weight,
                           __u64 events) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    if (!stacks || !stacks->thread) {
        count_lost(cpu, kind, weight);
        return 0;
    }
    struct count_key key = {.stacks = *stacks, .kind = kind};
    struct count_value value = {.total = weight, .events = events, .records = !!events};
    struct count_time time = {.weight = weight};
    if (events)
        time.start = bpf_ktime_get_ns();
    count_store(cpu, &key, &value, &time);
    return 0;
}
