/* At exec, has the daemon index a new program's files before its first sample. */
#pragma once

#include "bpf/unwind/file_key.h"
#include "bpf/unwind/files.h"

/* A program can stay unknown however often it runs, as one does that ends before its scan. So each
 * has a token bucket. Programs share the buckets, which also bounds a flood of new ones. */
#define SCAN_BUCKETS 256
#define SCAN_BURST 4
#define SCAN_INTERVAL_NS (2 * NS_PER_S)

__u64 scan_bucket_full_at[SCAN_BUCKETS] SEC(".data.scans");

INLINE bool scan_token_take(__u64 key) {
    __u64 *full_at = &scan_bucket_full_at[key % SCAN_BUCKETS], now = bpf_ktime_get_ns();
    if (*full_at > now + (SCAN_BURST - 1) * SCAN_INTERVAL_NS)
        return false;
    *full_at = (*full_at > now ? *full_at : now) + SCAN_INTERVAL_NS;
    return true;
}

static long note_mapped_file(__attribute__((unused)) struct task_struct *task,
                             struct vm_area_struct *vma, struct file **ret) {
    *ret = BPF_CORE_READ(vma, vm_file);
    return 0;
}

/* Walks know the file that is mapped. That is not mm->exe_file where a filesystem passes mmap on to
 * another, as overlayfs does. */
INLINE void prefetch_program(struct task_struct *task) {
    struct file *file = NULL;
    bpf_find_vma(task, BPF_CORE_READ(task, mm, start_code), note_mapped_file, &file, 0);
    struct kernel_copy copy = {0};
    __u64 key = file_key(&copy, file);
    if (!bpf_map_lookup_elem(&files, &key) && scan_token_take(key))
        scan_request((struct task_handle){(__u64)task, task->pid});
}
