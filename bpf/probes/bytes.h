/* Samples allocations and growth by their bytes, and keeps a thread's call until it returns.
 *
 * Each place that allocates has an estimator of its own, so a busy one raises only its own
 * threshold, and a slow leak beside it is still recorded exactly. Sizes of
 * another order of magnitude count as another place. */
#pragma once

#include "bpf/probes/counting.h"

#define BYTE_THRESHOLDS ((struct thresholds){8, 22})
/* Stacks in a second, which is halved while the CPU is over its budget. */
#define PLACE_QUOTA 2048
#define PLACE_QUOTA_HALVINGS ((struct thresholds){1, 8})

/* The outermost call of an allocator that a thread is in. */
struct pending_allocation {
    __u64 sp; /* at its entry; 0 if there is none */
    __u64 size;
    __u64 result_at;                /* where posix_memalign() puts the address */
    struct held_allocation sampled; /* has no weight unless it is */
    __u64 old_address;              /* of realloc(), if that was held */
    struct held_allocation old;
};

struct probe_thread {
    struct pending_allocation allocation;
    __u64 growth; /* that its system call asks for */
};

struct byte_sampler {
    struct estimator estimator;
    __u64 place; /* that used it last */
};

DEFINE_MAP(byte_samplers, BPF_MAP_TYPE_ARRAY, __u32, struct byte_sampler, 1, 0);
DEFINE_MAP(probe_threads, BPF_MAP_TYPE_TASK_STORAGE, int, struct probe_thread, 0,
           BPF_F_NO_PREALLOC);

/* Not for a hook of the scheduler, since it may allocate. */
INLINE struct probe_thread *probe_thread_of(struct task_struct *task) {
    return bpf_task_storage_get(&probe_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* Its highest bit, and all below it. */
INLINE __u64 size_magnitude(__u64 size) {
    for (int shift = 1; shift < 64; shift *= 2)
        size |= size >> shift;
    return size;
}

INLINE struct byte_sampler *byte_sampler_at(__u32 hash) {
    __u32 index = bpf_get_smp_processor_id() * BYTE_SAMPLERS + hash % BYTE_SAMPLERS;
    return bpf_map_lookup_elem(&byte_samplers, &index);
}

/* A place has two to choose from, so that it seldom shares one with a busier place. */
INLINE struct estimator *estimator_of_place(__u64 place) {
    struct byte_sampler *one = byte_sampler_at(place), *other = byte_sampler_at(place >> 32);
    if (!one || !other)
        return NULL;
    if (one->place != place &&
        (other->place == place || other->estimator.level < one->estimator.level))
        one = other;
    one->place = place;
    return &one->estimator;
}

/* The weight with which to record so many bytes, or 0. */
SUBPROGRAM __u64 bytes_weigh(__u64 sp, __u64 size) {
    struct probe_cpu *cpu = this_probe_cpu();
    struct estimator *estimator = estimator_of_place(hash_mix(place_of(sp), size_magnitude(size)));
    if (!cpu || !estimator || !size)
        return 0;
    if (!estimator->until_stratum_end)
        estimator_begin(estimator, BYTE_THRESHOLDS);
    __u64 now = ticks_ns();
    estimator_review(&cpu->bytes, now, BYTES_BUDGET);
    __u64 quota = PLACE_QUOTA >> (cpu->bytes.level & 31);
    estimator_review(estimator, now, quota);
    __u64 weight = estimator_weigh(estimator, BYTE_THRESHOLDS, size, now, quota);
    if (weight)
        estimator_count_record(&cpu->bytes, PLACE_QUOTA_HALVINGS, now, BYTES_BUDGET);
    return weight;
}

/* How many calls a sampled one stands for, as a count has that. */
INLINE __u64 bytes_events(__u64 weight, __u64 size) {
    return size ? weight * EVENT_UNIT / size : 0;
}
