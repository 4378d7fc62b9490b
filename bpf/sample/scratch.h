/* Working memory, for what does not fit a BPF program's 512 bytes of stack. */
#pragma once

#include "bpf/base/cpus.h"
#include "bpf/sample/target_search.h"
#include "bpf/unwind/state.h"

/* Programs interrupt each other, so each has working memory of its own on every CPU. */
enum scratch_slot {
    SCRATCH_SAMPLE,
    SCRATCH_FAULT,
    SCRATCH_WAKING,
    SCRATCH_EXIT,
    SCRATCH_RESUME,
    SCRATCH_SWEEP,
    SCRATCH_REQUEST,
    SCRATCH_SLOTS, /* those of probes follow: see probes/counting.h */
};

struct scratch {
    struct count_key key;
    struct count_value value;
    struct count_time time;
    struct sweep_row row;
    __u64 is_claimed;  /* by a probe */
    __u64 task;        /* that `thread` is of */
    __u64 cgroup_node; /* the next component of thread.cgroup */
    struct thread_event thread;
    struct target_search target;
    struct walk walk;
};

/* A per-CPU map would take memory for every possible CPU, and a small virtual machine can have
 * hundreds. So CPUs take ordinals as they need them, and the daemon adds blocks ahead of them. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(max_entries, SCRATCH_BLOCK_CPUS * SCRATCH_SLOTS);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct scratch));
        });
} scratch_blocks SEC(".maps");

INLINE struct scratch *scratch_get(__u32 slot) {
    __u32 index = this_cpu_index() * settings.scratch_shares,
          block_index = index / SCRATCH_BLOCK_CPUS;
    void *block = bpf_map_lookup_elem(&scratch_blocks, &block_index);
    slot += index % SCRATCH_BLOCK_CPUS * SCRATCH_SLOTS;
    return block ? bpf_map_lookup_elem(block, &slot) : NULL;
}
