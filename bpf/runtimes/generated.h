/* Chooses the unwinder for each frame. Code that a runtime has generated is left to that runtime's
 * walker, and without one to the frame pointer. Native stacks cost two comparisons a frame. */
#pragma once

#include "bpf/runtimes/hotspot.h"
#include "bpf/runtimes/runtime_files.h"
#include "bpf/runtimes/v8.h"

/* Take the process's own entry. Until the daemon has made that, the one of its build serves. */
SUBPROGRAM int generated_find_entry(struct walk *walk) {
    if (!walk)
        return 0;
    struct runtime_entry *entry = &walk->generated.entry;
    const struct runtime_entry *own = runtime_entry_of(walk->process);
    if (!own && !walk->interpreted.build)
        runtime_file_recall(walk);
    const struct runtime_entry *found = own ?: runtime_entry_of(walk->interpreted.build);
    if (!found || bpf_probe_read_kernel(entry, sizeof(*entry), found))
        entry->walker = WALKER_NONE;
    if (!own)
        entry->base = walk->interpreted.file_base;
    return 0;
}

/* For a frame that walk_step() has left, or that is in HotSpot's code. */
INLINE int generated_step(struct walk *walk) {
    struct generated_walk *state = &walk->generated;
    if (walk->stack.depth >= USER_FRAMES_MAX)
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
        return hotspot_step(walk);
    if (state->entry.walker == WALKER_V8) {
        state->state_process = 0;
        return v8_step(walk);
    }
    if (state->entry.walker != WALKER_NONE && state->entry.is_pending && !walk->mapping.has_file)
        return walk_end(walk, WALK_TABLE_PENDING);
    return walk_step_by_frame_pointer(walk);
}

/* Record one frame and move to its caller. False when the walk has ended. */
INLINE bool frame_step(struct walk *walk) {
    int result = hotspot_owns(walk, walk->ip) ? STEP_GENERATED : walk_step(walk);
    return result == STEP_GENERATED ? generated_step(walk) : result;
}
