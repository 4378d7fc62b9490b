/* Finds the thread that holds the lock for which a sleeping Java thread waits. */
#pragma once

#include "bpf/runtimes/hotspot_code.h"

#define THREADS_SEARCHED_MAX 2048
#define SEARCH_PAUSE_SHIFT 28 /* of nanoseconds */
#define LOCK_STACK_ENTRIES 8
/* A monitor that a waiter inflated may know only that some thread has locked its object. */
#define OWNER_ANONYMOUS 1
/* The first word of an object that has a monitor is that monitor's address plus this. */
#define HEADER_MONITOR_TAG 2
/* A synchronizer's first field is its owner. Where that lies depends on the size of a header. */
#define HEADER_BYTES_MIN 8
#define HEADER_BYTES_MAX 16

/* HotSpot keeps each thread's object under a pthread key. This is the address of its value. */
INLINE __u64 hotspot_key_address(struct walk *walk, __u64 thread_pointer, __u64 offset) {
    if (offset >= GLIBC_THREAD_VALUE_OFFSET(0))
        return thread_pointer + offset;
    return walk_peek(walk, thread_pointer + MUSL_THREAD_VALUES_OFFSET, 8) + offset - 1;
}

/* `offset` is glibc's, or one more than musl's. */
SUBPROGRAM int hotspot_try_key(struct walk *walk, __u64 thread_pointer, __u64 offset) {
    if (!walk)
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    hotspot->thread = walk_peek(walk, hotspot_key_address(walk, thread_pointer, offset), 8);
    __u64 os = walk_peek(walk, hotspot->thread + layout->thread_os, 8);
    if (walk_peek(walk, os + layout->os_pthread, 8) != thread_pointer)
        return false;
    hotspot->key_offset = offset;
    return true;
}

/* Set `thread` to the JavaThread of walk->task. */
SUBPROGRAM int hotspot_find_thread(struct walk *walk) {
    if (!walk)
        return false;
    struct task_struct *task = (void *)walk->task;
    __u64 self = BPF_CORE_READ(task, TASK_THREAD_POINTER), known = hotspot_of(walk)->key_offset;
    if (known)
        return hotspot_try_key(walk, self, known);
    for (__u64 key = 0; key < THREAD_KEYS_INLINE; key++)
        if (hotspot_try_key(walk, self, GLIBC_THREAD_VALUE_OFFSET(key)) ||
            hotspot_try_key(walk, self, 8 * key + 1))
            return true;
    return false;
}

/* A C++ object's first word tells its class. */
INLINE bool hotspot_is_like_thread(struct walk *walk, __u64 other) {
    __u64 class = walk_peek(walk, other, 8);
    return class && class == walk_peek(walk, hotspot_of(walk)->thread, 8);
}

/* Monitors. Their owner, in `low`, is a JavaThread, an address on its stack or its id; or else that
 * thread has the monitor's `object` on its stack of locks. */

/* A collector that moves the object corrects the two references to it at different times. */
INLINE bool hotspot_is_monitors_object(struct walk *walk, __u64 object) {
    return object == hotspot_of(walk)->object ||
           walk_peek(walk, object, 8) == hotspot_of(walk)->monitor + HEADER_MONITOR_TAG;
}

SUBPROGRAM int hotspot_holds_monitor(struct walk *walk, __u64 thread) {
    if (!walk || !thread)
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    const struct hotspot_walk *hotspot = hotspot_of(walk);
    __u64 owner = hotspot->low;
    bool holds = false;
    if (owner != OWNER_ANONYMOUS) {
        holds = owner == thread ||
                (layout->thread_owner_id &&
                 walk_peek(walk, thread + layout->thread_owner_id, 8) == owner) ||
                walk_peek(walk, thread + layout->thread_stack_end, 8) - owner <
                    walk_peek(walk, thread + layout->thread_stack_bytes, 8);
    } else if (layout->thread_locks) {
        __u64 top = walk_peek(walk, thread + layout->thread_locks_top, 4);
        for (__u64 i = 0; i < LOCK_STACK_ENTRIES && layout->thread_locks + 8 * i < top; i++)
            if (hotspot_is_monitors_object(
                    walk, walk_peek(walk, thread + layout->thread_locks + 8 * i, 8))) {
                holds = true;
                break;
            }
    }
    return holds && hotspot_is_like_thread(walk, thread);
}

SUBPROGRAM int hotspot_try_next_sibling(struct walk *walk) {
    if (!walk)
        return true;
    struct hotspot_walk *hotspot = hotspot_of(walk);
    struct task_struct *task = (void *)hotspot->task, *waiter = (void *)walk->task;
    __u64 next = (__u64)BPF_CORE_READ(task, thread_node.next);
    task = (void *)(next - bpf_core_field_offset(struct task_struct, thread_node));
    hotspot->task = (__u64)task;
    if (task == waiter || !next)
        return true;
    /* The head of the list is in no task. */
    if (BPF_CORE_READ(task, signal) != BPF_CORE_READ(waiter, signal))
        return false;
    __u64 thread_pointer = BPF_CORE_READ(task, TASK_THREAD_POINTER);
    __u64 thread =
        walk_peek(walk, hotspot_key_address(walk, thread_pointer, hotspot->key_offset), 8);
    if (!hotspot_holds_monitor(walk, thread))
        return false;
    hotspot->owner = thread;
    return true;
}

static long hotspot_try_sibling(__attribute__((unused)) __u32 step, struct walk **walk) {
    return loop_ends_if(hotspot_try_next_sibling(*walk));
}

/* A monitor has a weak handle of its object, perhaps with a tag. */
SUBPROGRAM __u64 hotspot_monitor_object(struct walk *walk, __u64 monitor) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 object = walk_peek(walk, walk_peek(walk, monitor + layout->monitor_object, 8) & -8, 8);
    return layout->pointers_are_coloured ? hotspot_without_colour(object) : object;
}

/* Many threads wait for one monitor. So the last owner that was found is tried first, and a search
 * that has failed is not repeated at once. */
SUBPROGRAM __u64 hotspot_monitor_owner(struct walk *walk, __u64 monitor) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    struct hotspot_walk *hotspot = hotspot_of(walk);
    hotspot->monitor = monitor;
    hotspot->low = walk_peek(walk, monitor + layout->monitor_owner, 8);
    if (hotspot->low == OWNER_ANONYMOUS && layout->monitor_stack_lock)
        hotspot->low = walk_peek(walk, monitor + layout->monitor_stack_lock, 8) ?: OWNER_ANONYMOUS;
    if (hotspot->low == OWNER_ANONYMOUS)
        hotspot->object = hotspot_monitor_object(walk, monitor);
    if (!hotspot->low || walk_will_repeat(walk))
        return 0;
    if (hotspot_holds_monitor(walk, hotspot->low))
        return hotspot->low;
    if (hotspot_holds_monitor(walk, hotspot->owner))
        return hotspot->owner;
    __u64 search = hash_mix(hash_mix(monitor, hotspot->low), ticks_ns() >> SEARCH_PAUSE_SHIFT);
    if (walk_will_repeat(walk) || search == hotspot->failed_search)
        return 0;
    hotspot->failed_search = search;
    hotspot->owner = 0;
    hotspot->task = walk->task;
    struct walk *context = walk;
    bpf_loop(THREADS_SEARCHED_MAX, hotspot_try_sibling, &context, 0);
    if (hotspot->owner || walk_will_repeat(walk))
        hotspot->failed_search = 0;
    return hotspot->owner;
}

/* The locks of java.util.concurrent */

SUBPROGRAM __u64 hotspot_reference_at(struct walk *walk, __u64 address) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 reference = walk_peek(walk, address, layout->reference_bytes);
    return reference ? layout->reference_base + (reference << layout->reference_shift % 8) : 0;
}

/* A JavaThread's java.lang.Thread. */
SUBPROGRAM __u64 hotspot_object_of(struct walk *walk, __u64 thread) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 object = walk_peek(walk, thread + layout->thread_object, 8);
    return layout->object_is_handle ? walk_peek(walk, object, 8) : object;
}

/* A parked thread names what it waits for. That may be any object, so an owner counts only if it
 * and a JavaThread point at each other. */
SUBPROGRAM __u64 hotspot_synchronizer_owner(struct walk *walk) {
    if (!walk)
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 object = layout->reference_bytes ? hotspot_object_of(walk, hotspot_of(walk)->thread) : 0;
    __u64 blocker = object ? hotspot_reference_at(walk, object + layout->object_blocker) : 0;
    for (__u64 at = HEADER_BYTES_MIN; blocker && at <= HEADER_BYTES_MAX; at += 4) {
        object = hotspot_reference_at(walk, blocker + at);
        __u64 thread = object ? walk_peek(walk, object + layout->object_thread, 8) : 0;
        if (thread && hotspot_is_like_thread(walk, thread) &&
            hotspot_object_of(walk, thread) == object)
            return thread;
    }
    return 0;
}

/* After a walk through Java's frames: whether the thread waits for a monitor that is held. */
SUBPROGRAM int hotspot_awaits_held_monitor(struct walk *walk) {
    if (!walk || !hotspot_find_thread(walk))
        return false;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 monitor = walk_peek(walk, hotspot_of(walk)->thread + layout->thread_monitor, 8);
    return monitor && walk_peek(walk, monitor + layout->monitor_owner, 8);
}

/* After a walk through Java's frames: the holder's tid in its own pid namespace, or 0. */
SUBPROGRAM __u32 hotspot_lock_owner(struct walk *walk) {
    if (!walk || !walk->generated.code_bytes || walk->saved.syscall != SYSCALL_FUTEX ||
        !hotspot_find_thread(walk))
        return 0;
    const struct hotspot_layout *layout = hotspot_layout_of(walk);
    __u64 thread = hotspot_of(walk)->thread;
    __u64 monitor = walk_peek(walk, thread + layout->thread_monitor, 8);
    __u64 owner = monitor ? hotspot_monitor_owner(walk, monitor) : hotspot_synchronizer_owner(walk);
    if (!owner || owner == thread)
        return 0;
    return walk_peek(walk, walk_peek(walk, owner + layout->thread_os, 8) + layout->os_tid, 4);
}
