/* Takes a thread's kernel and user stacks, and returns their hashes. The daemon is sent the stacks
 * that it has not seen. */
#pragma once

#include "bpf/base/restart.h"
#include "bpf/runtimes/generated.h"
#include "bpf/runtimes/walkers.h"
#include "bpf/sample/scratch.h"
#include "bpf/sample/threads.h"

#define RING_SHARE 16
#define RING_SHARE_SLOTS 256

/* What a process has sent to a ring over half full, since the daemon last read from it. */
struct ring_share {
    __u64 owner, bytes;
};

DEFINE_MAP(ring_shares, BPF_MAP_TYPE_ARRAY, __u32, struct ring_share, RING_SHARE_SLOTS, 0);

/* Once the daemon has fallen behind, no one process may fill the rest of the ring. */
SUBPROGRAM int ring_has_room_for(__u64 process, __u64 bytes) {
    __u64 size = bpf_ringbuf_query(&events, BPF_RB_RING_SIZE);
    if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < size / 2)
        return true;
    __u32 index = process % RING_SHARE_SLOTS;
    struct ring_share *share = bpf_map_lookup_elem(&ring_shares, &index);
    if (!share)
        return true;
    __u64 owner = process + bpf_ringbuf_query(&events, BPF_RB_CONS_POS);
    if (share->owner != owner)
        *share = (struct ring_share){.owner = owner};
    share->bytes += bytes;
    return share->bytes <= size / RING_SHARE;
}

/* `process` is 0 for a kernel stack. A stack that its process may not send becomes HASH_SKIPPED. */
SUBPROGRAM int stack_send(struct walk *walk, __u64 process) {
    if (!walk)
        return 0;
    struct stack_event *stack = &walk->stack;
    walk_finish(walk);
    __u64 *slot = seen_slot(stack->hash);
    __u64 depth = stack->depth;
    OPAQUE(depth);
    if (!slot || *slot == stack->hash || depth > USER_FRAMES_MAX)
        return 0;
    stack->type = EVENT_STACK;
    __u64 bytes = __builtin_offsetof(struct stack_event, frames) + 8 * depth;
    if (process && !ring_has_room_for(process, bytes))
        stack->hash = HASH_SKIPPED;
    else if (event_send(stack, bytes, false))
        *slot = stack->hash;
    return 0;
}

/* A helper stops at the end of its buffer or at the kernel's limit, and does not say so. */
INLINE enum walk_end kernel_stack_end(__u64 bytes, __u64 room) {
    return bytes >= room || bytes >= settings.kernel_stack_bytes ? WALK_TOO_DEEP : WALK_WHOLE;
}

/* Send the `bytes` of return addresses that a helper has put in walk->stack.frames. */
SUBPROGRAM int kernel_stack_send(struct walk *walk, __u64 bytes, __u32 end) {
    if (!walk)
        return 0;
    struct stack_event *stack = &walk->stack;
    __u64 hash = 0;
    for (__u64 i = 0; i < bytes / 8 && i < KERNEL_FRAMES_MAX; i++)
        hash = hash_mix(hash, stack->frames[i]);
    stack->hash = hash;
    stack->depth = bytes / 8;
    stack->end = end;
    stack->process = 0;
    return stack_send(walk, 0);
}

INLINE __u64 kernel_stack_take(void *context, struct walk *walk) {
    long bytes = bpf_get_stack(context, walk->stack.frames, 8 * KERNEL_FRAMES_MAX, 0);
    if (bytes <= 0)
        return HASH_NONE;
    kernel_stack_send(walk, bytes, kernel_stack_end(bytes, 8ULL * KERNEL_FRAMES_MAX));
    return walk->stack.hash;
}

static long walk_loop_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(frame_step(*walk) ^ STEP_TAKEN);
}

/* Walk the stack of walk->task from walk->saved. */
INLINE void walk_run(struct walk *walk) {
    struct walk *context = walk;
    walk->rule_cache = rule_cache_start();
    rule_cache_warm(walk->rule_cache);
    walk_begin(walk);
    walk_leave_uprobe(walk);
    bpf_loop(2 * USER_FRAMES_MAX, walk_loop_step, &context, 0);
    runtimes_walk(walk);
}

/* Copy the task's user registers. False if there is no stack that they belong to: in a kernel
 * thread, during exec and exit, and in the workers that the kernel runs inside a process, such as
 * io_uring's, which have no ip. */
INLINE bool task_read_registers(struct task_struct *task, struct saved_registers *ret) {
    registers_read(task, (void *)bpf_task_pt_regs(task), ret);
    return ret->ip && task->mm && !(task->flags & (PF_KTHREAD | PF_EXITING)) &&
           !READ_FIELD(task, in_execve);
}

/* Prepare to walk the current task, after thread_take(). It reads the registers in any case. */
INLINE bool walk_prepare(struct scratch *scratch, struct task_struct *task) {
    struct walk *walk = &scratch->walk;
    if (!task_read_registers(task, &walk->saved))
        return false;
    walk->task = (__u64)task;
    walk->mm = (__u64)task->mm;
    walk->process = scratch->thread.labels.process;
    return true;
}

INLINE __u64 user_stack_take(struct walk *walk) {
    walk_run(walk);
    stack_send(walk, walk->process);
    return walk->stack.hash;
}

/* Fill in scratch->key.stacks for the current task. */
INLINE void stacks_take(struct scratch *scratch, struct task_struct *task, void *context,
                        bool has_kernel_stack) {
    struct thread_stacks *stacks = &scratch->key.stacks;
    stacks->thread = thread_take(scratch, task);
    stacks->kernel_stack =
        has_kernel_stack ? kernel_stack_take(context, &scratch->walk) : HASH_NONE;
    stacks->user_stack = walk_prepare(scratch, task) ? user_stack_take(&scratch->walk) : HASH_NONE;
}
