/* Where a process comes from, which is read only when the labels of one of its threads are new. */
#pragma once

#include "bpf/base/events.h"

#define ANCESTORS_MAX 8

INLINE __u64 process_hash(__u64 pid, __u64 started, __u64 execs) {
    return hash_finish(hash_mix(hash_mix(hash_mix(0, pid), started), execs));
}

INLINE __u64 task_process_hash(struct task_struct *task) {
    return process_hash(BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, group_leader, start_time),
                        BPF_CORE_READ(task, self_exec_id));
}

INLINE struct task_struct *task_parent(struct task_struct *task) {
    return BPF_CORE_READ(task, real_parent, group_leader);
}

/* Whether the program's name starts like one whose scripts the daemon can tell. */
SUBPROGRAM int task_is_interpreter(__u64 address) {
    static const char starts[][4] = {"sh",  "ash",  "bash", "dash", "ksh",  "mksh",
                                     "zsh", "busy", "perl", "php",  "pyth", "ruby"};
    struct task_struct *task = (void *)address;
    __u32 name = kernel_word((__u64)BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
    for (unsigned i = 0; i < sizeof(starts) / sizeof(*starts); i++) {
        const char *start = starts[i];
        __u32 wanted = start[0] | start[1] << 8 | start[2] << 16 | start[3] << 24;
        if ((start[3] ? name : name & 0xffffff) == wanted)
            return true;
    }
    return false;
}

/* A fork keeps the count of execs, and the place of the arguments. A process that is exiting may
 * have lost the latter. */
INLINE bool task_is_fork_of(struct task_struct *task, struct task_struct *parent) {
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    return BPF_CORE_READ(task, self_exec_id) == BPF_CORE_READ(parent, self_exec_id) &&
           (mm ? BPF_CORE_READ(mm, arg_start) == BPF_CORE_READ(parent, mm, arg_start)
               : kernel_word((__u64)task + bpf_core_field_offset(task->comm)) ==
                     kernel_word((__u64)parent + bpf_core_field_offset(task->comm)));
}

SUBPROGRAM int origin_read(struct process_origin *origin, __u64 address) {
    if (!origin)
        return 0;
    struct task_struct *task = (void *)address, *parent = task_parent(task);
    origin->started = BPF_CORE_READ(task, group_leader, start_time);
    origin->ppid = BPF_CORE_READ(parent, tgid);
    origin->is_interpreter = task_is_interpreter(address);
    bpf_core_read(origin->parent_comm, COMM_BYTES, &parent->comm);
    struct uts_namespace *names = BPF_CORE_READ(task, nsproxy, uts_ns);
    bpf_core_read(origin->hostname, HOSTNAME_BYTES, &names->name.nodename);

    __u64 lasting_since = bpf_ktime_get_ns() - LASTING_NS;
    for (int i = 0; i < ANCESTORS_MAX && BPF_CORE_READ(parent, start_time) > lasting_since; i++)
        parent = task_parent(parent);
    origin->elder_pid = BPF_CORE_READ(parent, tgid);
    for (int i = 0; i < ANCESTORS_MAX && task_is_fork_of(task, task_parent(task)); i++)
        task = task_parent(task);
    origin->image = task_process_hash(task);
    return 0;
}
