/* What the daemon sets before and while the programs run, and how a map is declared. */
#pragma once

#include "bpf/abi/probes.h"
#include "bpf/abi/scope.h"
#include "bpf/abi/state.h"
#include "bpf/base/kernel.h"

#define NS_PER_S 1000000000ULL

const volatile struct {
    struct scope_path scope;
    struct probe_settings probes;
    __u64 scratch_shares; /* of SCRATCH_SLOTS, for each CPU: probes take a second one */
    __u64 sample_period_ns;
    __u64 kernel_stack_bytes; /* the most that a helper gives: kernel.perf_event_max_stack */
    __u64 seen_mask;
    __u64 rule_caches;
    __u64 thread_slot_shift; /* from a 64-bit hash to an index */
    __u64 tick_ns;
    __u64 ring_wake_bytes;
    __u64 log_entries;        /* in each log of times */
    __u64 long_wait_price_ns; /* see sched/long_waits.h */
    __u64 burst_walks;        /* user stacks that one CPU may walk for waits in a second */
    __u64 code_secret[2];     /* see runtimes/code.h */
} settings;

struct controls controls SEC(".data.controls");

/* The count of ticks, as a coarse clock that takes no call. */
INLINE __u64 ticks_ns(void) {
    return bpf_jiffies64() * settings.tick_ns;
}

/* Every map is allocated beforehand: no program asks for memory while it holds a scheduler lock.
 * The daemon sizes the maps that are declared with one entry, in daemon/capture/load.c. */
#define DEFINE_MAP(name, map_type, key_type, value_type, entries, flags) \
    struct {                                                             \
        __uint(type, map_type);                                          \
        __uint(max_entries, entries);                                    \
        __uint(map_flags, flags);                                        \
        __type(key, key_type);                                           \
        __type(value, value_type);                                       \
    } name SEC(".maps") // NOLINT(bugprone-macro-parentheses)
