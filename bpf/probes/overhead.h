/* Measures what uprobes cost their processes: the share of on-CPU samples that find a thread at a
 * probe. Most of that cost is in the traps, which no program can time. */
#pragma once

#include "bpf/probes/counting.h"

/* A thread is at a function's probe until it is past the instruction that the probe replaced. */
#define PLACE_BYTES 16
#define PLACE_IS_EXACT (1ULL << 63)

INLINE __u64 *overhead_place(struct probe_cpu *cpu, __u64 address) {
    return &cpu->places[hash_mix(0, address / PLACE_BYTES) % PROBED_PLACES];
}

/* `address` is that of a probe, or that to which a probed function returns. */
SUBPROGRAM int overhead_note_probe(__u64 address, __u64 is_return, __s64 jump) {
    struct probe_cpu *cpu = this_probe_cpu();
    if (!cpu)
        return 0;
    *overhead_place(cpu, address) = address | (is_return ? PLACE_IS_EXACT : 0);
    if (jump && !is_return)
        *overhead_place(cpu, address + jump) = address + jump;
    return 0;
}

/* The kernel runs replaced instructions, and has probed functions return, in a page of its own. */
INLINE bool overhead_is_at_probe(struct probe_cpu *cpu, struct task_struct *task, __u64 ip) {
    __u64 here = *overhead_place(cpu, ip), before = *overhead_place(cpu, ip - PLACE_BYTES);
    if (ip - here < PLACE_BYTES || ip - before < PLACE_BYTES || here == (ip | PLACE_IS_EXACT))
        return true;
    struct mm_struct *mm = task->mm;
    return bpf_core_field_exists(mm->uprobes_state.xol_area) &&
           (ip - BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr)) >> PAGE_SHIFT == 0;
}

SUBPROGRAM int overhead_note_sample(void) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct probe_cpu *cpu = this_probe_cpu();
    struct saved_registers saved;
    if (!cpu || !probe_counts(task))
        return 0;
    __sync_fetch_and_add(&probe_controls.samples, 1);
    if (task_read_registers(task, &saved) && overhead_is_at_probe(cpu, task, saved.ip))
        __sync_fetch_and_add(&probe_controls.probed_samples, 1);
    return 0;
}
