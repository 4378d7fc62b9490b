/* Tells the daemon of new processes and of the code that they map, which may need uprobes.
 *
 * The launcher traces a command's processes, and so can hold each at its fork and its exec until
 * the daemon is ready for it. To hold one that has mapped a library, a program sends it a signal,
 * which stops it for the launcher before it has run any of that code. */
#pragma once

#include "bpf/probes/counting.h"

#define MMAP_ANONYMOUS 0x20
#define PR_SET_PTRACER 0x59616d61

INLINE void new_code_send(struct task_struct *task, bool is_exec) {
    if (!settings.probes.launcher_pid && !settings.probes.has_uprobes)
        return;
    struct new_code_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_NEW_CODE;
    event.pid = task->tgid;
    event.task = (struct task_handle){address_of(task), task->pid};
    if (is_exec)
        event.former_process = process_hash(task->tgid, task->start_time, task->self_exec_id - 1);
    event_send(&event, sizeof(event), settings.probes.has_uprobes);
}

/* A blocked signal would come too late, and might be taken for a real one. */
INLINE void launcher_signal(struct task_struct *task, __u32 signal) {
    if (task->ptrace && (__u32)task->parent->tgid == settings.probes.launcher_pid &&
        !(task->blocked.sig[0] >> (signal - 1) & 1))
        bpf_send_signal_thread(signal);
}

/* Whether the file that is mapped there has yet to be indexed. It is announced if it is new. */
SUBPROGRAM int new_code_is_pending(__u64 address) {
    struct scratch *scratch = probe_scratch_claim();
    if (!scratch)
        return false;
    struct walk *walk = &scratch->walk;
    walk->stack.depth = 0;
    bool is_pending = walk_prepare(scratch, bpf_get_current_task_btf()) &&
                      walk_find_mapping(walk, address) && walk->mapping.has_file &&
                      walk->mapping.file.state == FILE_PENDING;
    probe_scratch_release(scratch);
    return is_pending;
}

INLINE bool new_code_is_watched(__u64 call) {
    return (call == __NR_mmap || call == __NR_prctl) &&
           (settings.probes.launcher_pid || settings.probes.has_allocators);
}

/* At the end of a system call. */
INLINE void new_code_note_call(struct task_struct *task, const struct saved_registers *saved,
                               __u64 result) {
    if (registers_are_32_bit(saved) || !task_in_scope(task))
        return;
    /* A thread has only one tracer, and sanitizers and crash reporters announce theirs. */
    if (saved->syscall == __NR_prctl) {
        if ((__u32)syscall_argument(saved, 0) == PR_SET_PTRACER)
            launcher_signal(task, SIGNAL_LET_GO);
        return;
    }
    if (syscall_has_failed(result) || !(syscall_argument(saved, 2) & VM_EXEC) ||
        syscall_argument(saved, 3) & MMAP_ANONYMOUS)
        return;
    if (new_code_is_pending(result) || settings.probes.has_allocators) {
        new_code_send(task, false);
        launcher_signal(task, SIGNAL_HOLD);
    }
}
