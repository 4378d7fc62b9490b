/* Reads the memory of the process being walked: directly if it is the current one, or else from the
 * snapshot that a child of the daemon fills. */
#pragma once

#include "bpf/abi/requests.h"
#include "bpf/base/settings.h"
#include "bpf/unwind/state.h"

DEFINE_MAP(snapshots, BPF_MAP_TYPE_ARRAY, __u32, struct snapshot, 1, BPF_F_MMAPABLE);

INLINE struct snapshot *snapshot_get(void) {
    return bpf_map_lookup_elem(&snapshots, &(__u32){0});
}

/* Copy from the snapshot, or ask for the page. */
INLINE bool snapshot_fetch_block(struct walk *walk, __u64 address) {
    struct snapshot *snapshot = snapshot_get();
    if (!snapshot)
        return false;
    __u64 page = address & ~(__u64)(SNAPSHOT_PAGE_BYTES - 1);
    for (__u64 i = 0; i < SNAPSHOT_PAGES; i++) {
        if (i == snapshot->page_count) {
            snapshot->addresses[i] = page;
            snapshot->page_count++;
            return false;
        }
        if ((snapshot->addresses[i] & ~SNAPSHOT_UNREADABLE) == page)
            return i < snapshot->pages_copied && snapshot->addresses[i] == page &&
                   !bpf_probe_read_kernel(walk->block, BLOCK_BYTES,
                                          &snapshot->pages[i][address % SNAPSHOT_PAGE_BYTES]);
    }
    return false;
}

/* Copy the BLOCK_BYTES at an address that is a multiple of them into walk->block. */
SUBPROGRAM int walk_fetch_block(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    if (walk->from_snapshot)
        return snapshot_fetch_block(walk, address);
    return !bpf_probe_read_user(walk->block, BLOCK_BYTES, (void *)address);
}
