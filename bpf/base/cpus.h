/* The state that each CPU keeps, which the daemon has mapped. */
#pragma once

#include "bpf/base/settings.h"

DEFINE_MAP(cpus, BPF_MAP_TYPE_ARRAY, __u32, struct cpu_state, 1, BPF_F_MMAPABLE);

__u32 last_cpu_ordinal SEC(".data.ordinals");

INLINE struct cpu_state *this_cpu(void) {
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&cpus, &cpu);
}

/* The same from the current task, with no call. */
INLINE struct cpu_state *cpu_of_current(const struct task_struct *task) {
    __u32 cpu = task->thread_info.cpu;
    return bpf_map_lookup_elem(&cpus, &cpu);
}

/* An index that starts at 0 and is dense, unlike CPU numbers. If an interrupt assigns this CPU an
 * ordinal during the call, one ordinal goes unused. */
INLINE __u32 this_cpu_index(void) {
    struct cpu_state *cpu = this_cpu();
    if (cpu && !cpu->ordinal)
        cpu->ordinal = __sync_fetch_and_add(&last_cpu_ordinal, 1) + 1;
    return cpu ? cpu->ordinal - 1 : ~0U;
}

INLINE void count_loss(enum loss loss) {
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        __sync_fetch_and_add(&cpu->losses[loss], 1);
}
