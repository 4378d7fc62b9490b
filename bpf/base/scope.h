/* Decides which tasks are recorded: all, those at or below one path in the cgroup tree, or some
 * processes and those that they start.
 *
 * The cgroup is known by its names, not by its id: a service's is made anew at each restart, and is
 * then in scope from its first instruction, without the daemon's help. */
#pragma once

#include "bpf/base/settings.h"

#define CGROUP_NAME_MAX 255
#define SCOPE_CACHE_BITS 10

/* A cgroup's id times two, plus one if it is in scope. Cgroups are neither renamed nor moved, and
 * ids are not used again, so an entry never goes stale. */
DEFINE_MAP(scope_cache, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1 << SCOPE_CACHE_BITS, 0);

/* If the name at that address is the component of the scope's path at `offset`, returns the offset
 * of the next one; otherwise 0. */
SUBPROGRAM int scope_match_name(__u64 name, __u64 offset) {
    for (__u64 i = 0; i <= CGROUP_NAME_MAX; i++) {
        char actual;
        bpf_probe_read_kernel(&actual, sizeof(actual), (void *)(name + i));
        __u64 at = offset + i;
        OPAQUE(at);
        if (actual != settings.scope.names[at % sizeof(settings.scope.names)])
            return 0;
        if (!actual)
            return (int)(at + 1);
    }
    return 0;
}

/* The mount's root need not be the tree's, since the daemon may run in a cgroup namespace. */
SUBPROGRAM int scope_contains(__u64 address) {
    struct cgroup *cgroup = (void *)address;
    __u64 ancestors = address + bpf_core_field_offset(struct cgroup, ancestors);
    __u64 levels = BPF_CORE_READ(cgroup, level) + 1ULL, offset = 0;
    bool below_mount = false;
    for (__u64 level = 0; level < levels && level < CGROUP_DEPTH_MAX; level++) {
        struct cgroup *ancestor = (void *)kernel_word(ancestors + 8 * level);
        struct kernfs_node *node = BPF_CORE_READ(ancestor, kn);
        if (!below_mount)
            below_mount = BPF_CORE_READ(node, id) == settings.scope.mount_id;
        else if (!(offset = scope_match_name((__u64)BPF_CORE_READ(node, name), offset)))
            return false;
        if (below_mount && offset == settings.scope.size)
            return true;
    }
    return false;
}

/* A bit for each pid. A process keeps its bit until the pid is used again. */
DEFINE_MAP(followed, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1, 0);

SUBPROGRAM int scope_follows(__u32 pid) {
    __u32 index = pid / 64;
    const __u64 *word = bpf_map_lookup_elem(&followed, &index);
    return word && *word >> pid % 64 & 1;
}

INLINE void scope_follow(__u32 pid, bool follows) {
    __u32 index = pid / 64;
    __u64 *word = bpf_map_lookup_elem(&followed, &index);
    if (word && follows)
        __sync_fetch_and_or(word, 1ULL << pid % 64);
    else if (word)
        __sync_fetch_and_and(word, ~(1ULL << pid % 64));
}

INLINE bool scope_is_host(void) {
    return !settings.scope.mount_id && !settings.probes.follows_pids;
}

INLINE bool task_in_scope(struct task_struct *task) {
    if (scope_is_host())
        return true;
    if (settings.probes.follows_pids)
        return scope_follows(task->tgid);
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    __u64 id = cgroup->kn->id;
    __u32 index = id * 0x9e3779b97f4a7c15ULL >> (64 - SCOPE_CACHE_BITS);
    volatile __u64 *slot = bpf_map_lookup_elem(&scope_cache, &index);
    if (!slot)
        return false;
    __u64 cached = *slot;
    if (cached >> 1 != id)
        *slot = cached = id << 1 | (scope_contains(address_of(cgroup)) & 1);
    return cached & 1;
}

/* The same for a task that is known only by its address. */
INLINE bool address_in_scope(struct task_struct *task) {
    if (settings.probes.follows_pids)
        return scope_follows(BPF_CORE_READ(task, tgid));
    return scope_is_host() || scope_contains((__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp));
}

/* Whether a task's state is a stop for the launcher of `record`, which may since have let it go. */
INLINE bool task_is_held(struct task_struct *task, __u32 state) {
    return settings.probes.launcher_pid && state & TASK_IS_TRACED &&
           (!BPF_CORE_READ(task, ptrace) ||
            (__u32)BPF_CORE_READ(task, parent, tgid) == settings.probes.launcher_pid);
}
