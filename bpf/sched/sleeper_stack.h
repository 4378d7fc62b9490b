/* The kernel stack of a thread that is not running. */
#pragma once

#include "bpf/sample/stacks.h"

#define SCHEDULER_FRAMES_MAX 8
#define SCHEDULER_STACK_WORDS 160
/* The largest distance from the start of a scheduler function to a call in it. */
#define SCHEDULER_FUNCTION_BYTES 0x1800

/* True if `address` follows a direct call to the function that holds `callee`. */
SUBPROGRAM int returns_from(__u64 address, __u64 callee) {
    struct call_instruction call;
    if (address < KERNEL_TEXT_START ||
        bpf_probe_read_kernel(&call, sizeof(call), (void *)(address - sizeof(call))))
        return false;
    return call_is_direct(&call) && callee - call_target(&call, address) < SCHEDULER_FUNCTION_BYTES;
}

struct scheduler_scan {
    struct walk *walk;
    __u64 bottom;
};

/* walk->word is where the helper's frames begin; walk->ip is the last frame found. */
static long scan_scheduler_word(__u32 index, struct scheduler_scan *scan) {
    struct walk *walk = scan->walk;
    __u64 word = kernel_word(scan->bottom + 8ULL * index), depth = walk->stack.depth;
    OPAQUE(depth);
    /* Earlier calls can have left copies of either address. Only the scheduler's own functions call
     * the first frame's, so the helper's frames cannot come next. */
    if ((word == walk->word && depth > 1) || depth >= SCHEDULER_FRAMES_MAX)
        return 1;
    if (word != walk->ip && returns_from(word, walk->ip)) {
        walk->stack.frames[depth] = walk->ip = word;
        walk->stack.depth = depth + 1;
    }
    return 0;
}

/* The helper leaves out the scheduler's functions, among them mutex_lock() and io_schedule(), which
 * tell what the wait is for. They are found on the stack below its first frame: of the words there,
 * those that return from the frame before. */
INLINE __u64 sleeper_kernel_stack_take(struct task_struct *task, struct walk *walk) {
    __u64 frame = SWITCH_FRAME(task);
    struct scheduler_scan scan = {walk, SWITCH_FRAME_SP(frame)};
    if (bpf_get_task_stack(task, &walk->word, sizeof(walk->word), 0) <= 0)
        return HASH_NONE;
    walk->stack.frames[0] = walk->ip = SWITCH_FRAME_IP(frame);
    walk->stack.depth = walk->ip != walk->word;
    bpf_loop(walk->stack.depth ? SCHEDULER_STACK_WORDS : 0, scan_scheduler_word, &scan, 0);

    __u64 depth = walk->stack.depth;
    OPAQUE(depth);
    if (depth > SCHEDULER_FRAMES_MAX)
        return HASH_NONE;
    const __u32 room = 8 * (KERNEL_FRAMES_MAX - SCHEDULER_FRAMES_MAX);
    long bytes = bpf_get_task_stack(task, walk->stack.frames + depth, room, 0);
    if (bytes <= 0)
        return HASH_NONE;
    kernel_stack_send(walk, bytes + 8 * (long)depth, kernel_stack_end(bytes, room));
    return walk->stack.hash;
}
