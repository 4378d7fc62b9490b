/* The growth of a process's memory through brk(), and through mappings.
 *
 * A mapping grows it by the bytes that become usable. So a reservation counts only when mprotect()
 * or another mmap() opens it, and a mapping in place of a usable one counts nothing. */
#pragma once

#include "bpf/probes/bytes.h"

#define MMAP_FIXED 0x10
#define GROWTH_MAPPINGS_MAX 8

INLINE bool growth_is_watched(__u64 call) {
    return call == __NR_brk
               ? settings.probes.has_brk
               : settings.probes.has_mmap &&
                     (call == __NR_mmap || call == __NR_mremap || call == __NR_mprotect);
}

INLINE __u64 whole_pages(__u64 bytes) {
    return (bytes + (1 << PAGE_SHIFT) - 1) >> PAGE_SHIFT << PAGE_SHIFT;
}

/* How many of these bytes cannot be used now. All that follow a gap are taken to be such. */
SUBPROGRAM __u64 growth_unusable_bytes(__u64 address, __u64 bytes) {
    struct scratch *scratch = probe_scratch_claim();
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;
    walk->mm = address_of(bpf_get_current_task_btf()->mm);
    walk->stack.depth = 0;
    __u64 end = address + bytes;
    for (int i = 0; i < GROWTH_MAPPINGS_MAX && address < end; i++) {
        if (!vma_find(walk, address, &walk->mapping))
            break;
        if (VMA(walk, vm_flags) & VM_ACCESS)
            bytes -= min_u64(walk->mapping.end, end) - address;
        address = walk->mapping.end;
    }
    probe_scratch_release(scratch);
    return bytes;
}

INLINE __u64 growth_asked(struct task_struct *task, const struct saved_registers *saved) {
    __u64 address = syscall_argument(saved, 0), bytes = whole_pages(syscall_argument(saved, 1));
    if (saved->syscall == __NR_brk)
        return address > task->mm->brk ? address - task->mm->brk : 0;
    if (saved->syscall == __NR_mremap) {
        __u64 new_bytes = whole_pages(syscall_argument(saved, 2));
        return new_bytes > bytes ? new_bytes - bytes : 0;
    }
    if (!(syscall_argument(saved, 2) & VM_ACCESS))
        return 0;
    if (saved->syscall == __NR_mmap && !(syscall_argument(saved, 3) & MMAP_FIXED))
        return bytes;
    return growth_unusable_bytes(address, bytes);
}

INLINE void growth_begin(struct task_struct *task, const struct saved_registers *saved) {
    struct probe_thread *thread = probe_counts(task) ? probe_thread_of(task) : NULL;
    if (thread && !registers_are_32_bit(saved))
        thread->growth = growth_asked(task, saved);
}

INLINE void growth_end(struct task_struct *task, const struct saved_registers *saved) {
    struct probe_thread *thread = bpf_task_storage_get(&probe_threads, task, NULL, 0);
    if (!thread)
        return;
    __u64 bytes = thread->growth, kind = saved->syscall == __NR_brk ? COUNT_BRK : COUNT_MMAP;
    thread->growth = 0;
    __u64 result = function_result(saved);
    /* brk() fails by returning the old break. */
    if (kind == COUNT_BRK ? result < syscall_argument(saved, 0) : syscall_has_failed(result))
        return;
    __u64 weight = bytes_weigh(saved->sp, bytes);
    struct scratch *scratch = weight ? probe_scratch_claim() : NULL;
    if (!scratch) {
        probe_count(NULL, kind, weight, 0);
        return;
    }
    probe_stacks_take(scratch, NULL);
    probe_count(&scratch->key.stacks, kind, weight, bytes_events(weight, bytes));
    probe_scratch_release(scratch);
}
