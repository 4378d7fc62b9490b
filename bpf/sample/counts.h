/* Adds weight to the count maps, and each record's time to a log. A full log loses no weight. */
#pragma once

#include "bpf/base/events.h"
#include "bpf/sample/scratch.h"

#define KEY_BATCH 64

DEFINE_MAP(counts_even, BPF_MAP_TYPE_HASH, struct count_key, struct count_value, 1, 0);
DEFINE_MAP(counts_odd, BPF_MAP_TYPE_HASH, struct count_key, struct count_value, 1, 0);
DEFINE_MAP(time_logs, BPF_MAP_TYPE_ARRAY, __u32, struct count_time, 1, BPF_F_MMAPABLE);

INLINE void count_lost(struct cpu_state *cpu, __u64 kind, __u64 weight) {
    OPAQUE(kind);
    if (kind < COUNT_KINDS)
        __sync_fetch_and_add(&cpu->lost[kind], weight);
}

INLINE void drain_request(void) {
    __u32 event = EVENT_DRAIN_NEEDED;
    event_send(&event, sizeof(event), true);
}

/* Thousands of threads that wake together would fill the map before the next drain. The CPUs share
 * the counter, so each writes it once for a batch of keys. */
INLINE void count_new_key(struct cpu_state *cpu) {
    if (++cpu->keys_added % KEY_BATCH)
        return;
    __s32 left = __sync_fetch_and_add(&controls.keys_until_drain, -KEY_BATCH);
    if (left > 0 && left <= KEY_BATCH)
        drain_request();
}

/* The next entry of a log, or NULL if it is full. Sets its number, as a count has it. */
INLINE struct count_time *time_log_next(bool odd, __u32 *ret_number) {
    __u32 index =
        __sync_fetch_and_add(odd ? &controls.times_logged[1] : &controls.times_logged[0], 1);
    if (index == settings.log_entries / 2)
        drain_request();
    *ret_number = index < settings.log_entries ? index + 1 : 0;
    index += odd ? settings.log_entries : 0;
    return *ret_number ? bpf_map_lookup_elem(&time_logs, &index) : NULL;
}

/* Only the CPU that runs a thread adds to that thread's keys, so plain arithmetic will do. */
INLINE bool count_merge(struct cpu_state *cpu, void *map, const struct count_key *key,
                        const struct count_value *added, struct count_time *logged) {
    struct count_value *value = bpf_map_lookup_elem(map, key);
    if (!value) {
        if (bpf_map_update_elem(map, key, added, BPF_NOEXIST))
            return false;
        count_new_key(cpu);
        return true;
    }
    value->total += added->total;
    value->events += added->events;
    value->events_variance += added->events_variance;
    value->records += added->records;
    if (logged) {
        logged->previous = value->last_time;
        value->last_time = added->last_time;
    }
    if (added->longest_ns > value->longest_ns) {
        value->longest_ns = added->longest_ns;
        value->longest_start = added->longest_start;
    }
    return true;
}

/* The maps are double-buffered: the daemon switches them, waits until it has seen no writer on each
 * CPU, and then has the old map to itself. Linux 6.1 does not let a map read its key or value from
 * a subprogram's argument, so both are on the caller's stack. */
INLINE void count_store(struct cpu_state *cpu, const struct count_key *key,
                        struct count_value *value, const struct count_time *time) {
    __sync_fetch_and_add(&cpu->writers, 1);
    bool odd = *(volatile __u32 *)&controls.count_map;
    struct count_time *logged = value->records ? time_log_next(odd, &value->last_time) : NULL;
    if (logged)
        *logged = *time;
    bool kept = odd ? count_merge(cpu, &counts_odd, key, value, logged)
                    : count_merge(cpu, &counts_even, key, value, logged);
    if (!kept) {
        count_lost(cpu, key->kind, value->total);
        count_loss(LOSS_COUNTS_FULL);
    }
    __sync_fetch_and_add(&cpu->writers, -1);
}

/* Add scratch->value under scratch->key, at scratch->time. */
SUBPROGRAM int count_add(struct scratch *scratch) {
    struct cpu_state *cpu = this_cpu();
    if (!scratch || !cpu || cpu->is_left_out)
        return 0;
    struct count_key key = scratch->key;
    struct count_value value = scratch->value;
    value.records = 1;
    count_store(cpu, &key, &value, &scratch->time);
    return 0;
}
