/* Chooses the unwinder for each frame. Code that a runtime has generated is left to that runtime's
 * walker, and without one to the frame pointer. Native stacks cost three comparisons a frame. */
#pragma once

#include "bpf/runtimes/hotspot.h"
#include "bpf/runtimes/php.h"
#include "bpf/runtimes/ruby.h"
#include "bpf/runtimes/runtime_files.h"
#include "bpf/runtimes/v8.h"
#include "bpf/unwind/uprobes.h"

/* Take the process's own entry. Until the daemon has made that, the one of its build serves. A
 * process can lie about its layout, so it lends that only to others of its user. */
SUBPROGRAM int generated_find_entry(struct walk *walk) {
    if (!walk)
        return 0;
    struct runtime_entry *entry = &walk->generated.entry;
    const struct runtime_entry *own = runtime_entry_of(walk->process);
    if (!own && !walk->interpreted.build)
        runtime_file_recall(walk);
    runtime_entry_copy(entry, own ?: runtime_entry_of(walk->interpreted.build));
    /* What was read by another process's layout must not outlast it. */
    walk->generated.key = own ? walk->process : ~walk->process;
    if (own)
        return 0;
    struct task_struct *task = (void *)walk->task;
    entry->base = walk->interpreted.file_base;
    if (entry->lender && entry->lender - 1 != BPF_CORE_READ(task, real_cred, euid.val))
        entry->is_pending = true;
    return 0;
}

/* Calls may not nest deep enough for one subprogram to call all of these, and inline they would
 * multiply the paths that the verifier follows. So one chooses, and the loop calls. */
enum next_step {
    NEXT_INTERPRETED = STEP_GENERATED + 1, /* it goes on from enum step_result */
    NEXT_BLOB,
    NEXT_V8,
    NEXT_YJIT,
    NEXT_FRAME_POINTER,
};

/* For a frame in HotSpot's code. It takes the steps that need no names to be read. */
INLINE int hotspot_choose_step(struct walk *walk) {
    const struct hotspot_walk *hotspot = hotspot_of(walk);
    walk->guessed = true;
    if (walk->ip - hotspot->interpreter < hotspot->interpreter_bytes)
        return NEXT_INTERPRETED;
    if (walk->ip == hotspot->call_stub_return)
        return walk_leave_by_frame_pointer(walk);
    if (walk->interrupted)
        frames_begin(walk, 0);
    else if (frames_recall(walk, hash_mix(walk->generated.key, walk->ip)))
        return hotspot_leave_by_depth(walk, walk->generated.cached.value);
    return NEXT_BLOB;
}

/* For a frame that walk_step() has left, or that is in HotSpot's code. */
SUBPROGRAM int generated_choose_step(struct walk *walk) {
    if (!walk)
        return STEP_ENDED;
    struct generated_walk *state = &walk->generated;
    if (walk->stack.depth >= USER_FRAMES_MAX)
        return walk_end(walk, WALK_TOO_DEEP);
    if (walk->peeks > PEEKS_MAX && !walk->from_copy)
        return walk_end(walk, WALK_TOO_DEEP);
    if (!state->has_begun) {
        state->has_begun = true;
        state->spent = 0;
        generated_find_entry(walk);
        if (state->entry.walker == WALKER_HOTSPOT && !state->entry.is_pending &&
            !hotspot_begin(walk) && walk_will_repeat(walk))
            return walk_end(walk, WALK_UNREADABLE);
    }
    if (hotspot_owns(walk, walk->ip))
        return hotspot_choose_step(walk);
    if (state->entry.walker == WALKER_RUBY && !walk->mapping.has_file)
        return NEXT_YJIT;
    if (state->entry.walker == WALKER_V8) {
        state->state_key = 0;
        return NEXT_V8;
    }
    if (php_adopt_jit_frame(walk))
        return STEP_TAKEN;
    if (state->entry.walker != WALKER_NONE && state->entry.is_pending && !walk->mapping.has_file)
        return walk_end(walk, WALK_TABLE_PENDING);
    return NEXT_FRAME_POINTER;
}

/* Record one frame and move to its caller. False when the walk has ended. */
INLINE int frame_step(struct walk *walk) {
    if (RARELY(walk_may_be_at_trampoline(walk)))
        walk_undo_uretprobe(walk);
    int next = hotspot_owns(walk, walk->ip) ? STEP_GENERATED : walk_step(walk);
    if (next == STEP_GENERATED)
        next = generated_choose_step(walk);
    switch (next) {
    case NEXT_INTERPRETED:
        return hotspot_step_interpreted(walk);
    case NEXT_BLOB:
        return hotspot_step_blob(walk);
    case NEXT_V8:
        return v8_step(walk);
    case NEXT_YJIT:
        return ruby_step_compiled(walk);
    case NEXT_FRAME_POINTER:
        return walk_step_by_frame_pointer(walk);
    default:
        return next;
    }
}
