/* Unwinds through uprobes, ours or another tool's. The kernel runs a copy of a probed instruction
 * in a page of its own, and has a function whose return is probed return to a trampoline there. It
 * keeps the true addresses. */
#pragma once

#include "bpf/base/kernel.h"
#include "bpf/unwind/state.h"

#define RETURN_INSTANCES_MAX 8
#define SLOT_BYTES 128 /* of that page, for the trampoline or one copy */

/* The trampoline starts a page. */
INLINE bool walk_may_be_at_trampoline(const struct walk *walk) {
    return !(walk->ip & ((1 << PAGE_SHIFT) - 1));
}

/* If walk->ip came from such a place on the stack, put the true address there. */
SUBPROGRAM int walk_undo_uretprobe(struct walk *walk) {
    if (!walk)
        return 0;
    struct task_struct *task = (void *)walk->task;
    if (!bpf_core_field_exists(task->utask))
        return 0;
    struct return_instance *instance = BPF_CORE_READ(task, utask, return_instances);
    for (int i = 0; instance && i < RETURN_INSTANCES_MAX; i++) {
        if (BPF_CORE_READ(instance, stack) + RETURN_ADDRESS_BYTES == walk->registers[REGISTER_SP]) {
            walk->ip = BPF_CORE_READ(instance, orig_ret_vaddr);
            break;
        }
        instance = BPF_CORE_READ(instance, next);
    }
    return 0;
}

/* For a walk that has just begun: if the thread is in that page, start from where it came from. */
SUBPROGRAM int walk_leave_uprobe(struct walk *walk) {
    if (!walk)
        return 0;
    struct task_struct *task = (void *)walk->task;
    struct uprobe_task *probed =
        bpf_core_field_exists(task->utask) ? BPF_CORE_READ(task, utask) : NULL;
    if (!probed)
        return 0;
    __u64 into_copy = walk->ip - BPF_CORE_READ(probed, xol_vaddr);
    if (into_copy < SLOT_BYTES)
        walk->ip = BPF_CORE_READ(probed, vaddr) + into_copy;
    __u64 offset = walk->ip - BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    if (offset >= SLOT_BYTES)
        return 0;
    struct return_instance *instance = BPF_CORE_READ(probed, return_instances);
    __u64 *sp = &walk->registers[REGISTER_SP], depth = trampoline_depth_after_call(offset);
    __u64 caller_sp = BPF_CORE_READ(instance, stack) + RETURN_ADDRESS_BYTES;
    if (caller_sp - *sp <= TRAMPOLINE_DEPTH_MAX) {
        walk->ip = BPF_CORE_READ(instance, orig_ret_vaddr);
        *sp = caller_sp;
    } else if (depth && !walk->from_copy) {
        *sp += depth;
        bpf_probe_read_user(&walk->ip, sizeof(walk->ip), (void *)(*sp - RETURN_ADDRESS_BYTES));
    }
    walk->interrupted = false;
    return 0;
}
