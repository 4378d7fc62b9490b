/* After the unwinder: tells the daemon of a process that has a runtime or JIT code, and has an
 * interpreter's walker add its frames. A walker is two functions, called from the two switches
 * below. Other whole stacks cost a few comparisons. */
#pragma once

#include "bpf/runtimes/php.h"
#include "bpf/runtimes/python.h"
#include "bpf/runtimes/ruby.h"
#include "bpf/runtimes/runtime_files.h"

/* Every frame may come with a record of its entry, which takes a step as well. */
#define WALKER_STEPS_MAX (2 * USER_FRAMES_MAX + 2)

/* False if the thread has no interpreted frames. */
INLINE bool walker_begin(struct walk *walk) {
    switch (walk->interpreted.entry.walker) {
    case WALKER_PYTHON:
        return python_begin(walk);
    case WALKER_PHP:
        return php_begin(walk);
    case WALKER_RUBY:
        return ruby_begin(walk);
    default:
        return false;
    }
}

/* False after the last frame. */
SUBPROGRAM int walker_step(struct walk *walk) {
    switch (walk ? walk->interpreted.entry.walker : WALKER_NONE) {
    case WALKER_PYTHON:
        return python_step(walk);
    case WALKER_PHP:
        return php_step(walk);
    case WALKER_RUBY:
        return ruby_step(walk);
    default:
        return false;
    }
}

static long walker_loop_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(!walker_step(*walk));
}

SUBPROGRAM int runtime_entry_take(struct walk *walk) {
    if (walk)
        runtime_entry_copy(&walk->interpreted.entry, runtime_entry_of(walk->interpreted.build));
    return 0;
}

SUBPROGRAM int process_announce(struct walk *walk) {
    if (!walk)
        return 0;
    __u16 traits = (walk->interpreted.build ? PROCESS_HAS_BUILD : 0) |
                   (walk->stack.process ? PROCESS_HAS_JIT_CODE : 0) |
                   (walk->interpreted.entry.walker ? PROCESS_BUILD_WALKS : 0) |
                   (walker_steps(walk->interpreted.entry.walker) ? PROCESS_BUILD_STEPS : 0);
    __u64 *slot = seen_slot(walk->process ^ traits);
    if (!slot || *slot == (walk->process ^ traits))
        return 0;
    struct task_struct *task = (void *)walk->task;
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    struct upid *innermost = pid_innermost(BPF_CORE_READ(leader, thread_pid));
    struct process_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_PROCESS;
    event.build = walk->interpreted.build;
    event.traits = traits;
    event.process = walk->process;
    event.started = BPF_CORE_READ(leader, start_time);
    event.base = walk->interpreted.file_base;
    event.leader = (__u64)leader;
    event.file_id = walk->interpreted.file_id;
    event.pid = BPF_CORE_READ(task, tgid);
    event.namespace_pid = BPF_CORE_READ(innermost, nr);
    event.uid = BPF_CORE_READ(task, real_cred, euid.val);
    if (event_send(&event, sizeof(event), true))
        *slot = walk->process ^ traits;
    return 0;
}

/* Empty the stack, to build it again with the interpreted frames. False if there are none. */
SUBPROGRAM int interleave_begin(struct walk *walk) {
    if (!walk)
        return false;
    struct interpreted_walk *state = &walk->interpreted;
    struct task_struct *task = (void *)walk->task;
    state->thread_pointer = BPF_CORE_READ(task, TASK_THREAD_POINTER);
    if (!walker_begin(walk))
        return false;

    __u64 depth = walk->stack.depth;
    OPAQUE(depth);
    if (depth > USER_FRAMES_MAX)
        return false;
    bpf_probe_read_kernel(state->native, 8 * depth, walk->stack.frames);
    state->native_count = depth;
    state->native_next = state->staged_count = state->bytes_copied = 0;
    walk->stack.depth = 0;
    walk->stack.hash = 0;
    return true;
}

SUBPROGRAM int interleave_finish(struct walk *walk) {
    if (!walk)
        return 0;
    const struct interpreted_walk *state = &walk->interpreted;
    if (state->staged_count && walk->stack.depth < USER_FRAMES_MAX)
        interleave_abort(walk, WALK_UNREADABLE);
    for (int i = 0; i < USER_FRAMES_MAX && state->native_next < state->native_count; i++)
        interleave_keep_native(walk);
    return 0;
}

INLINE void runtimes_walk(struct walk *walk) {
    if (walk->interpreted.build)
        runtime_file_store(walk, walk->interpreted.file_key, walk->interpreted.file_base);
    else if (walk->stack.end != WALK_WHOLE && walk->stack.end != WALK_TOO_DEEP &&
             walk->stack.end != WALK_32_BIT)
        runtime_file_lookup(walk);
    if (!walk->interpreted.build && !walk->stack.process)
        return;
    runtime_entry_take(walk);
    process_announce(walk);
    if (!interleave_begin(walk))
        return;
    struct walk *context = walk;
    bpf_loop(WALKER_STEPS_MAX, walker_loop_step, &context, 0);
    interleave_finish(walk);
}
