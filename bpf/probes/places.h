/* Tells the places in a program apart without a walk, so that a busy one does not take the stacks
 * of a rare one. A place is a stack pointer, the word there, which is often a return address, and
 * in Python the instruction. Two that are taken for one are only sampled together. */
#pragma once

#include "bpf/runtimes/python.h"
#include "bpf/sample/origin.h"
#include "bpf/sched/thread_state.h"

/* How to find a thread's innermost Python frame, as its last walk did. */
struct python_thread {
    __u64 owner;
    __u64 frame_at;
    __u32 has_cframe, cframe_frame, frame_instruction;
};

DEFINE_MAP(python_threads, BPF_MAP_TYPE_ARRAY, __u32, struct python_thread, 1, 0);

INLINE struct python_thread *python_thread_slot(struct task_struct *task) {
    __u32 index = hash_mix(0, task_number(task)) % PYTHON_THREADS;
    return bpf_map_lookup_elem(&python_threads, &index);
}

INLINE __u64 place_owner(struct task_struct *task) {
    return process_hash(task->pid, task->start_time, task->self_exec_id);
}

/* After a walk of the current task. */
SUBPROGRAM int place_note_walk(struct walk *walk) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct python_thread *thread = python_thread_slot(task);
    if (!walk || !thread || walk->interpreted.entry.walker != WALKER_PYTHON ||
        walk->interpreted.thread_pointer != task->TASK_THREAD_POINTER)
        return 0;
    const struct python_layout *layout = python_layout_of(walk);
    *thread =
        (struct python_thread){place_owner(task), python_of(walk)->frame_at, layout->has_cframe,
                               layout->cframe_frame, layout->frame_instruction};
    return 0;
}

INLINE __u64 place_word(__u64 address) {
    __u64 word;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* Of the current task, whose user stack is at `sp`. */
SUBPROGRAM __u64 place_of(__u64 sp) {
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 place = hash_mix(hash_mix(0, sp), place_word(sp));
    const struct python_thread *thread = python_thread_slot(task);
    if (!thread || thread->owner != place_owner(task))
        return place;
    __u64 frame = place_word(thread->frame_at);
    if (thread->has_cframe)
        frame = place_word(frame + thread->cframe_frame);
    return hash_mix(place, place_word(frame + thread->frame_instruction));
}
