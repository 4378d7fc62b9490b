/* Reads a thread's labels and returns their hash. The daemon is sent the labels that it has not
 * seen. */
#pragma once

#include "bpf/sample/origin.h"
#include "bpf/sample/scratch.h"

static long cgroup_path_step(__attribute__((unused)) __u32 step, struct scratch **scratch) {
    struct kernfs_node *node = (void *)(*scratch)->cgroup_node, *parent;
    if (bpf_core_field_exists(node->__parent))
        parent = BPF_CORE_READ(node, __parent);
    else
        parent = BPF_CORE_READ((struct kernfs_node___before_6_15 *)node, parent);
    (*scratch)->cgroup_node = (__u64)parent;
    return !parent || !path_append(&(*scratch)->thread.cgroup, BPF_CORE_READ(node, name));
}

/* The cgroup's path is taken here, because both thread and cgroup may be gone by the drain. */
SUBPROGRAM int thread_send(struct scratch *scratch) {
    if (!scratch)
        return 0;
    struct thread_event *event = &scratch->thread;
    const __u64 *words = (const __u64 *)&event->labels;
    __u64 hash = 0;
    for (unsigned i = 0; i < sizeof(event->labels) / 8; i++)
        hash = hash_mix(hash, words[i]);
    event->hash = hash_finish(hash);
    __u64 *slot = seen_slot(event->hash);
    if (!slot || *slot == event->hash)
        return 0;

    event->type = EVENT_THREAD;
    origin_read(&event->origin, scratch->task);
    event->cgroup.size = 0;
    struct scratch *context = scratch;
    bpf_loop(CGROUP_DEPTH_MAX, cgroup_path_step, &context, 0);
    if (event_send_with_path(event, &event->cgroup, false))
        *slot = event->hash;
    return 0;
}

INLINE void comm_copy(char *to, const struct task_struct *task) {
    const __u64 *words = (const __u64 *)task->comm;
    ((__u64 *)to)[0] = words[0];
    ((__u64 *)to)[1] = words[1];
}

INLINE __u64 thread_take(struct scratch *scratch, struct task_struct *task) {
    struct thread_labels *labels = &scratch->thread.labels;
    struct task_struct *leader = task->group_leader;
    struct kernfs_node *cgroup = task->cgroups->dfl_cgrp->kn;
    labels->process = process_hash(task->tgid, leader->start_time, task->self_exec_id);
    labels->cgroup_id = cgroup->id;
    labels->pid = task->tgid;
    labels->tid = task->pid;
    labels->uid = task->real_cred->euid.val;
    labels->is_kernel = !!(task->flags & PF_KTHREAD);
    comm_copy(labels->comm, leader);
    comm_copy(labels->name, task);
    scratch->task = (__u64)task;
    scratch->cgroup_node = (__u64)cgroup;
    thread_send(scratch);
    return scratch->thread.hash;
}
