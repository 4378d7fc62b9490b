/* The maps and settings. All are allocated beforehand: no program asks for memory while it holds a
 * scheduler lock. The daemon sizes those that have one entry here. */
#pragma once

#include "bpf/abi/scope.h"
#include "bpf/kernel.h"
#include "bpf/walk.h"

#define NS_PER_S 1000000000ULL

const volatile struct {
    struct scope_path scope;
    __u64 sample_period_ns;
    __u64 kernel_stack_bytes; /* the most that a helper gives: kernel.perf_event_max_stack */
    __u64 seen_mask;
    __u64 rule_caches;
    __u64 thread_slot_shift; /* from a 64-bit hash to an index */
    __u64 ring_wake_bytes;
    __u64 burst_walks; /* user stacks that one CPU may walk for waits in a second */
} settings;

struct controls controls SEC(".data.controls");

#define DEFINE_MAP(name, map_type, key_type, value_type, entries, flags) \
    struct {                                                             \
        __uint(type, map_type);                                          \
        __uint(max_entries, entries);                                    \
        __uint(map_flags, flags);                                        \
        __type(key, key_type);                                           \
        __type(value, value_type);                                       \
    } name SEC(".maps") // NOLINT(bugprone-macro-parentheses)

DEFINE_MAP(counts_even, BPF_MAP_TYPE_HASH, struct count_key, struct count_value, 1, 0);
DEFINE_MAP(counts_odd, BPF_MAP_TYPE_HASH, struct count_key, struct count_value, 1, 0);
DEFINE_MAP(cpus, BPF_MAP_TYPE_ARRAY, __u32, struct cpu_state, 1, BPF_F_MMAPABLE);
DEFINE_MAP(files, BPF_MAP_TYPE_HASH, __u64, struct file_entry, FILES_MAX, 0);
DEFINE_MAP(snapshots, BPF_MAP_TYPE_ARRAY, __u32, struct snapshot, 1, BPF_F_MMAPABLE);
/* Hashes that the daemon knows, each in the slot that its low bits name. When two share a slot
 * they are sent again, and nothing is lost. */
DEFINE_MAP(seen, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1, BPF_F_MMAPABLE);

/* No program here runs in NMI context: cpu-clock samples come from a timer interrupt. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} events SEC(".maps");

/* Programs interrupt each other, so each has working memory of its own on every CPU. */
enum scratch_slot {
    SCRATCH_SAMPLE,
    SCRATCH_FAULT,
    SCRATCH_WAKING,
    SCRATCH_SWITCH,
    SCRATCH_RESUME,
    SCRATCH_SWEEP,
    SCRATCH_REQUEST,
    SCRATCH_SLOTS,
};

struct scratch {
    struct count_key key;
    struct count_value value;
    struct sweep_row row;
    struct walk walk;
    __u64 cgroup_node; /* the next component of thread.cgroup */
    struct thread_event thread;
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

__u32 last_cpu_ordinal SEC(".data.ordinals");

INLINE struct cpu_state *this_cpu(void) {
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&cpus, &cpu);
}

/* From 0 and dense, unlike CPU numbers. If an interrupt takes one meanwhile, one goes unused. */
INLINE __u32 this_cpu_index(void) {
    struct cpu_state *cpu = this_cpu();
    if (cpu && !cpu->ordinal)
        cpu->ordinal = __sync_fetch_and_add(&last_cpu_ordinal, 1) + 1;
    return cpu ? cpu->ordinal - 1 : ~0U;
}

INLINE struct scratch *scratch_get(__u32 slot) {
    __u32 index = this_cpu_index(), block_index = index / SCRATCH_BLOCK_CPUS;
    void *block = bpf_map_lookup_elem(&scratch_blocks, &block_index);
    slot += index % SCRATCH_BLOCK_CPUS * SCRATCH_SLOTS;
    return block ? bpf_map_lookup_elem(block, &slot) : NULL;
}

/* Where this CPU's part of `rule_caches` starts. CPUs that came online later share a part, which
 * costs only speed. */
INLINE __u32 rule_cache_start(void) {
    return this_cpu_index() % settings.rule_caches * RULE_CACHE_SLOTS;
}

INLINE __u64 *seen_slot(__u64 hash) {
    __u32 slot = hash & settings.seen_mask;
    return bpf_map_lookup_elem(&seen, &slot);
}

INLINE void count_loss(enum loss loss) {
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        __sync_fetch_and_add(&cpu->losses[loss], 1);
}

/* What a callback of bpf_loop() returns. The verifier must see that it is 0 or 1, which it cannot
 * where the compiler has concluded as much from a subprogram's code. */
INLINE long loop_ends_if(long condition) {
    OPAQUE(condition);
    return condition & 1;
}

/* An event that is not urgent waits for the next drain, unless the ring is filling. */
INLINE bool event_send(void *event, __u64 size, bool urgent) {
    urgent = urgent || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_wake_bytes;
    if (!bpf_ringbuf_output(&events, event, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        return true;
    count_loss(LOSS_RING_FULL);
    return false;
}

/* Append a component to the path; false when it is full. */
INLINE bool path_append(struct reversed_path *path, const void *name) {
    __u64 size = path->size;
    OPAQUE(size);
    if (size >= PATH_BYTES)
        return false;
    long added = bpf_probe_read_kernel_str(path->components + size, 256, name);
    path->size = size + (added > 0 ? added : 0);
    return added > 0;
}

/* Send an event that ends in `path`, without the path's unused bytes. */
INLINE bool event_send_with_path(void *event, struct reversed_path *path, bool urgent) {
    __u64 size = path->size;
    OPAQUE(size);
    if (size > sizeof(path->components))
        return false;
    return event_send(event, path->components - (char *)event + size, urgent);
}
