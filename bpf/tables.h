/* Where the unwinder finds the tables that the daemon loads. */
#pragma once

#include "bpf/maps.h"

DEFINE_MAP(tables, BPF_MAP_TYPE_ARRAY, __u32, struct table_cell, 1, BPF_F_MMAPABLE);
DEFINE_MAP(rule_caches, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1, BPF_F_MMAPABLE);

INLINE const struct table_cell *table_cell_at(__u32 index) {
    return bpf_map_lookup_elem(&tables, &index);
}

INLINE __u64 *rule_cache_slot(__u32 index) {
    return bpf_map_lookup_elem(&rule_caches, &index);
}
