/* Which file holds a process's runtime, for walks that stop before they come to it. An
 * interpreter's frames are found from the thread, not from the native stack, so they can still be
 * read; and a new process's generated code can be walked before it has an entry of its own.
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
    __u64 key, base;
    __u64 check; /* of those and the process: others share the slot, and other CPUs write to it */
    __u64 scanned_process, scanned_at, scans;
};

DEFINE_MAP(runtime_files, BPF_MAP_TYPE_ARRAY, __u32, struct runtime_file, RUNTIME_FILE_SLOTS, 0);

/* Only the daemon adds to it, so a host without runtimes has no entries to pay for. */
DEFINE_MAP(runtime_entries, BPF_MAP_TYPE_HASH, __u64, struct runtime_entry,
           RUNTIME_BUILDS_MAX + RUNTIME_PROCESSES_MAX, BPF_F_NO_PREALLOC);

INLINE const struct runtime_entry *runtime_entry_of(__u64 build_or_process) {
    return build_or_process ? bpf_map_lookup_elem(&runtime_entries, &build_or_process) : NULL;
}

INLINE void runtime_entry_copy(struct runtime_entry *into, const struct runtime_entry *found) {
    if (!found || bpf_probe_read_kernel(into, sizeof(*into), found))
        into->walker = WALKER_NONE;
}

INLINE struct runtime_file *runtime_file_slot(const struct walk *walk) {
    __u32 index = walk->process % RUNTIME_FILE_SLOTS;
    return bpf_map_lookup_elem(&runtime_files, &index);
}

INLINE void runtime_file_store(const struct walk *walk, __u64 key, __u64 base) {
    struct runtime_file *slot = runtime_file_slot(walk);
    if (slot && (slot->key != key || slot->check != (key ^ base ^ walk->process))) {
        slot->key = key;
        slot->base = base;
        slot->check = key ^ base ^ walk->process;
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

/* For a walk that has met no runtime: fill in the process's, if it is known. */
INLINE bool runtime_file_recall(struct walk *walk) {
    const struct runtime_file *slot = runtime_file_slot(walk);
    if (!slot)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
    __u64 key = state->file_key = slot->key;
    state->file_base = slot->base;
    const struct file_entry *file = slot->check == (key ^ state->file_base ^ walk->process)
                                        ? bpf_map_lookup_elem(&files, &key)
                                        : NULL;
    if (!file)
        return false;
    state->build = file->build;
    state->file_id = file->id;
    return state->build;
}

/* The same for one that stopped short. */
SUBPROGRAM int runtime_file_lookup(struct walk *walk) {
    struct runtime_file *slot = walk ? runtime_file_slot(walk) : NULL;
    /* Those two causes are temporary. */
    if (slot && !runtime_file_recall(walk) && walk->stack.end != WALK_TABLE_PENDING &&
        walk->stack.end != WALK_UNREADABLE)
        runtime_file_request_scan(walk, slot);
    return 0;
}
