/* Tells the daemon of new processes and of the code that they map, which may need uprobes.
 *
 * The launcher traces a command's processes, and so can hold each at its fork and its exec until
 * the daemon is ready for it. To hold one that maps a library, a program sends it a signal, which
 * stops it for the launcher before it has run any of that code. */
#pragma once

#include "bpf/probes/counting.h"
#include "bpf/targets/kernel.h"

#define MMAP_ANONYMOUS 0x20
#define CLONE_UNTRACED 0x800000

/* `old_tid` is 0 unless it has done an exec. */
INLINE void new_code_send(struct task_struct *task, int old_tid) {
    if (!settings.probes.launcher_pid && !settings.probes.has_uprobes)
        return;
    struct new_code_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_NEW_CODE;
    event.pid = task->tgid;
    event.task = (struct task_handle){address_of(task), task->pid};
    event.has_new_leader = old_tid && old_tid != task->pid;
    if (old_tid)
        event.former_process = process_hash(task->tgid, task->start_time, task->self_exec_id - 1);
    event_send(&event, sizeof(event), settings.probes.has_uprobes);
}

INLINE bool launcher_traces(struct task_struct *task) {
    return task->ptrace && (__u32)task->parent->tgid == settings.probes.launcher_pid;
}

/* The command is in scope from here on. The launcher's later children are its own helpers. */
INLINE void command_note_exec(struct task_struct *task) {
    if (!settings.probes.launcher_pid || probe_controls.has_command ||
        (__u32)task->real_parent->tgid != settings.probes.launcher_pid)
        return;
    probe_controls.has_command = true;
    scope_follow(task->tgid, true);
}

/* In the parent, for any new task. */
INLINE void new_code_note_fork(struct task_struct *task, __u64 clone_flags) {
    struct task_struct *parent = bpf_get_current_task_btf();
    if (task->pid != task->tgid)
        return;
    if (settings.probes.follows_pids)
        scope_follow(task->tgid, task_in_scope(parent));
    /* A thread has only one tracer, and this is how a sanitizer starts its own. */
    if (settings.probes.launcher_pid && clone_flags & CLONE_UNTRACED && launcher_traces(parent))
        bpf_send_signal_thread(SIGNAL_LET_GO);
    else if (settings.probes.has_uprobes && task_in_scope(task))
        new_code_send(task, 0);
}

INLINE bool file_is_settled(struct file *file) {
    struct kernel_copy copy = {0};
    __u64 key = file_key(&copy, file);
    const struct file_entry *entry = bpf_map_lookup_elem(&files, &key);
    return entry && entry->state != FILE_PENDING;
}

/* While the task changes its mappings. */
INLINE void new_code_note_mapping(struct task_struct *task) {
    const struct saved_registers *saved = (void *)bpf_task_pt_regs(task);
    if (saved->syscall != __NR_mmap || !(syscall_argument(saved, 2) & VM_EXEC) ||
        syscall_argument(saved, 3) & MMAP_ANONYMOUS || !task_in_scope(task))
        return;
    if (settings.probes.has_allocators ||
        !file_is_settled(task_file(task, mmap_descriptor(saved)))) {
        new_code_send(task, 0);
        /* A blocked signal would come too late, and might be taken for a real one. */
        if (launcher_traces(task) && !(task->blocked.sig[0] >> (SIGNAL_HOLD - 1) & 1))
            bpf_send_signal_thread(SIGNAL_HOLD);
    }
}
