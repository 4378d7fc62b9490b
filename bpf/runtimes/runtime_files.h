/* Which file holds a process's runtime, for walks that stop before they come to it. An
 * interpreter's frames are found from the thread, not from the native stack, so they can still be
 * read.
 *
 * This is only a cache. A walk that passes through the file fills it. If no walk of a process does,
 * the daemon is asked to scan its mappings, which takes too long for a hook. */
#pragma once

#include "bpf/unwind/files.h"

#define RUNTIME_FILE_SLOTS 4096
/* Exponential back-off between requests, since most such processes have no runtime. */
#define SCAN_PAUSE_NS (NS_PER_S / 4)
#define SCAN_PAUSE_DOUBLINGS_MAX 9

struct runtime_file {
    __u64 key;
    __u64 check; /* key ^ process: other processes share the slot, and other CPUs write to it */
    __u64 scanned_process, scanned_at, scans;
};

DEFINE_MAP(runtime_files, BPF_MAP_TYPE_ARRAY, __u32, struct runtime_file, RUNTIME_FILE_SLOTS, 0);

INLINE struct runtime_file *runtime_file_slot(const struct walk *walk) {
    __u32 index = walk->process % RUNTIME_FILE_SLOTS;
    return bpf_map_lookup_elem(&runtime_files, &index);
}

INLINE void runtime_file_store(const struct walk *walk, __u64 key) {
    struct runtime_file *slot = runtime_file_slot(walk);
    if (slot && (slot->key != key || slot->check != (key ^ walk->process))) {
        slot->key = key;
        slot->check = key ^ walk->process;
    }
}

INLINE void runtime_file_request_scan(const struct walk *walk, struct runtime_file *slot) {
    __u64 now = bpf_ktime_get_ns();
    __u64 scans = slot->scanned_process == walk->process ? slot->scans : 0;
    if (now - slot->scanned_at < SCAN_PAUSE_NS << scans % 64)
        return;
    slot->scanned_process = walk->process;
    slot->scanned_at = now;
    slot->scans = scans + (scans < SCAN_PAUSE_DOUBLINGS_MAX);

    struct task_struct *task = (void *)walk->task;
    scan_request((struct task_handle){walk->task, BPF_CORE_READ(task, pid)});
}

/* For a walk that stopped short and met no runtime: fill in the process's, if it is known. */
SUBPROGRAM int runtime_file_lookup(struct walk *walk) {
    struct runtime_file *slot = walk ? runtime_file_slot(walk) : NULL;
    if (!slot)
        return 0;
    __u64 key = slot->key;
    const struct file_entry *file =
        slot->check == (key ^ walk->process) ? bpf_map_lookup_elem(&files, &key) : NULL;
    if (file && file->build) {
        walk->interpreted.build = file->build;
        walk->interpreted.file_id = file->id;
    } else if (walk->stack.end != WALK_TABLE_PENDING && walk->stack.end != WALK_UNREADABLE) {
        /* Those two causes are temporary. */
        runtime_file_request_scan(walk, slot);
    }
    return 0;
}
