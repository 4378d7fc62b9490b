/* Where the unwinder finds the tables that the daemon loads. */
#pragma once

#include "bpf/abi/files.h"
#include "bpf/base/cpus.h"

struct table_chunk {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, TABLE_CHUNK_CELLS);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct table_cell));
};

/* The daemon adds chunks as tables need them. All have one size, so the verifier turns both
 * look-ups into a few instructions. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, TABLE_CHUNKS_MAX);
    __type(key, __u32);
    __array(values, struct table_chunk);
} tables SEC(".maps");

DEFINE_MAP(rule_caches, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1, BPF_F_MMAPABLE);

INLINE const struct table_cell *table_cell_at(__u32 index) {
    __u32 key = index / TABLE_CHUNK_CELLS;
    void *chunk = bpf_map_lookup_elem(&tables, &key);
    key = index % TABLE_CHUNK_CELLS;
    return chunk ? bpf_map_lookup_elem(chunk, &key) : NULL;
}

/* Where this CPU's part of `rule_caches` starts. CPUs that came online later share a part, which
 * costs only speed. */
INLINE __u32 rule_cache_start(void) {
    return this_cpu_index() % settings.rule_caches * RULE_CACHE_SLOTS;
}

INLINE __u64 *rule_cache_slot(__u32 index) {
    return bpf_map_lookup_elem(&rule_caches, &index);
}

/* Between samples the pages leave the TLB, and a walk would wait for each in turn. Loads that do
 * not depend on each other wait together. */
INLINE void rule_cache_warm(__u32 start) {
#pragma unroll
    for (__u32 i = 0; i < RULE_CACHE_SLOTS; i += (1 << PAGE_SHIFT) / sizeof(__u64)) {
        volatile __u64 *slot = rule_cache_slot(start + i);
        if (slot)
            (void)*slot;
    }
}
