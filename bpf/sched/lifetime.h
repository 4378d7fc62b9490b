/* Tells the daemon of a process's exec, and of its end with the signal that caused it. */
#pragma once

#include "bpf/abi/lifetime.h"
#include "bpf/sample/threads.h"

#define SIGNAL_SLOTS 4096
#define SIGNAL_BIT(number) (1ULL << ((number)-1) % 64)
/* SIGINT, SIGQUIT, SIGABRT and SIGTERM, whose handlers usually end the process. */
#define SIGNALS_THAT_END (SIGNAL_BIT(2) | SIGNAL_BIT(3) | SIGNAL_BIT(6) | SIGNAL_BIT(15))
/* SIGCHLD to SIGURG, and SIGWINCH, which by default are ignored or only stop it. */
#define SIGNALS_THAT_SPARE (0x7fULL << 16 | SIGNAL_BIT(28))
#define SIGNAL_DELIVERED 0 /* TRACE_SIGNAL_DELIVERED */

/* What stands in for a struct kernel_siginfo. */
#define INFO_FROM_CURRENT 0
#define INFO_FROM_KERNEL 1
/* Its codes for kill(), sigqueue() and tgkill(). */
#define SI_USER 0
#define SI_QUEUE (-1)
#define SI_TKILL (-6)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct linux_binprm {
    const char *filename;
};

struct kernel_siginfo {
    int si_code;
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[1];
};

#pragma clang attribute pop

struct signal_slot {
    __u64 owner; /* from signal_owner() */
    struct sent_signal signal;
};

DEFINE_MAP(last_signals, BPF_MAP_TYPE_ARRAY, __u32, struct signal_slot, SIGNAL_SLOTS, 0);

INLINE __u64 signal_owner(struct task_struct *task) {
    return process_hash(task->tgid, task->group_leader->start_time, 0);
}

INLINE struct signal_slot *signal_slot_of(struct task_struct *task) {
    __u32 index = (__u32)task->tgid % SIGNAL_SLOTS;
    return bpf_map_lookup_elem(&last_signals, &index);
}

INLINE bool signal_may_end(struct task_struct *task, __u32 number) {
    if (SIGNAL_BIT(number) & (SIGNALS_THAT_END | SIGNALS_THAT_SPARE))
        return SIGNAL_BIT(number) & SIGNALS_THAT_END;
    struct k_sigaction *action = (void *)((__u64)BPF_CORE_READ(task, sighand) +
                                          bpf_core_field_offset(struct sighand_struct, action) +
                                          (number - 1ULL) * bpf_core_type_size(struct k_sigaction));
    return !BPF_CORE_READ(action, sa.sa_handler);
}

INLINE bool signal_is_from_current(struct kernel_siginfo *info) {
    __u64 address = address_of(info);
    if (address <= INFO_FROM_KERNEL)
        return address == INFO_FROM_CURRENT;
    int code = BPF_CORE_READ(info, si_code);
    return code == SI_USER || code == SI_QUEUE || code == SI_TKILL;
}

INLINE void signal_note(struct task_struct *task, __u32 number, struct kernel_siginfo *info) {
    struct signal_slot *slot = signal_slot_of(task);
    struct task_struct *sender = bpf_get_current_task_btf();
    /* A handler that has cleaned up raises its signal again. */
    if (!slot || (slot->owner == signal_owner(task) && slot->signal.number == number &&
                  sender->tgid == task->tgid && address_of(info) != INFO_FROM_KERNEL))
        return;
    *slot =
        (struct signal_slot){signal_owner(task), {.time = bpf_ktime_get_ns(), .number = number}};
    if (!signal_is_from_current(info))
        return;
    struct sent_signal *signal = &slot->signal;
    signal->pid = sender->tgid;
    signal->ppid = sender->real_parent->tgid;
    signal->uid = sender->real_cred->euid.val;
    comm_copy(signal->comm, sender->group_leader);
    comm_copy(signal->parent_comm, sender->real_parent->group_leader);
}

/* For the last thread of a process, after exit_prepare(). */
INLINE void end_send(struct task_struct *task) {
    struct scratch *scratch = scratch_get(SCRATCH_EXIT);
    struct signal_slot *slot = signal_slot_of(task);
    if (!scratch || !slot || !scratch->row.totals.tid || task->flags & PF_KTHREAD)
        return;
    struct end_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_END;
    event.status = task->signal->group_exit_code;
    event.thread = scratch->row.totals.thread;
    event.time = bpf_ktime_get_ns();
    event.is_oom_victim = task->signal->oom_mm != NULL;
    if (slot->owner == signal_owner(task))
        event.signal = slot->signal;
    event_send(&event, sizeof(event), false);
}

/* The arguments are in memory now, and the program has not yet overwritten them. */
INLINE void exec_send(struct task_struct *task, struct linux_binprm *program) {
    bool is_interpreter = task_is_interpreter(address_of(task));
    if (!is_interpreter && !task->comm[COMM_BYTES - 2])
        return;
    struct exec_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        count_loss(LOSS_RING_FULL);
        return;
    }
    __u64 start = task->mm->arg_start, size = is_interpreter ? task->mm->arg_end - start : 0;
    OPAQUE(size);
    if (size > EXEC_ARGUMENT_BYTES)
        size = EXEC_ARGUMENT_BYTES;
    event->type = EVENT_EXEC;
    event->process = process_hash(task->tgid, task->group_leader->start_time, task->self_exec_id);
    event->size = bpf_probe_read_user(event->arguments, size, (void *)start) ? 0 : size;
    bpf_probe_read_kernel_str(event->path, sizeof(event->path), program->filename);
    bpf_ringbuf_submit(event, event_wakeup(false));
}
