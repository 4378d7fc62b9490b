/* Reads the memory of the process being walked: directly if it is the current one, or else from the
 * copy that a child of the daemon fills. */
#pragma once

#include "bpf/abi/requests.h"
#include "bpf/base/settings.h"
#include "bpf/unwind/state.h"

DEFINE_MAP(memory_copies, BPF_MAP_TYPE_ARRAY, __u32, struct memory_copy, 1, BPF_F_MMAPABLE);

INLINE struct memory_copy *memory_copy_get(void) {
    return bpf_map_lookup_elem(&memory_copies, &(__u32){0});
}

/* Read from the copy, or ask for the page. */
INLINE bool memory_copy_fetch_block(struct walk *walk, __u64 address) {
    struct memory_copy *copy = memory_copy_get();
    if (!copy)
        return false;
    __u64 page = address & ~(__u64)(MEMORY_COPY_PAGE_BYTES - 1);
    for (__u64 i = 0; i < MEMORY_COPY_PAGES; i++) {
        if (i == copy->page_count) {
            copy->addresses[i] = page;
            copy->page_count++;
            return false;
        }
        if ((copy->addresses[i] & ~MEMORY_COPY_UNREADABLE) == page)
            return i < copy->pages_copied && copy->addresses[i] == page &&
                   !bpf_probe_read_kernel(walk->block, BLOCK_BYTES,
                                          &copy->pages[i][address % MEMORY_COPY_PAGE_BYTES]);
    }
    return false;
}

/* Copy the BLOCK_BYTES at an address that is a multiple of them into walk->block. */
SUBPROGRAM int walk_fetch_block(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    if (walk->from_copy)
        return memory_copy_fetch_block(walk, address);
    return !bpf_probe_read_user(walk->block, BLOCK_BYTES, (void *)address);
}
