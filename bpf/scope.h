/* Decides which tasks are recorded: all, or those below one cgroup. */
#pragma once

#include "bpf/maps.h"

#define CGROUP_DEPTH_MAX 32

/* Its level is found once it has been seen, since the daemon may run in a cgroup namespace. */
int scope_level SEC(".data.scope");

SUBPROGRAM int cgroup_find_scope(__u64 ancestors, int level) {
    for (int i = 0; i <= level && i < CGROUP_DEPTH_MAX; i++) {
        struct cgroup *ancestor = (void *)kernel_word(ancestors + 8ULL * i);
        if (BPF_CORE_READ(ancestor, kn, id) == settings.scope_id) {
            scope_level = i + 1;
            return true;
        }
    }
    return false;
}

INLINE bool task_in_scope(struct task_struct *task) {
    if (!settings.scope_id)
        return true;
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    struct cpu_state *cpu = this_cpu();
    __u64 id = cgroup->kn->id;
    if (!cpu || id == settings.scope_id || id == cpu->cgroup_in_scope)
        return cpu != NULL;
    __u64 ancestors = address_of(cgroup) + bpf_core_field_offset(struct cgroup, ancestors);
    if (!scope_level)
        return cgroup_find_scope(ancestors, cgroup->level);
    if (cgroup->level < scope_level)
        return false;
    struct cgroup *ancestor = (void *)kernel_word(ancestors + 8ULL * (scope_level - 1));
    if (BPF_CORE_READ(ancestor, kn, id) != settings.scope_id)
        return false;
    cpu->cgroup_in_scope = id;
    return true;
}
