/* What is kept for each thread between the scheduler's hooks, and where.
 *
 * A lookup in task storage is a call and three dependent reads, and both hooks need one.
 * So most threads have a slot in an array, found from the task's address with no call, and task
 * storage takes those whose slot another has. */
#pragma once

#include "bpf/base/cpus.h"
#include "bpf/sample/estimator.h"
#include "bpf/sched/long_waits.h"
#include "bpf/sched/runs.h"
#include "bpf/sched/throttling.h"
#include "bpf/sched/timeline.h"

/* In a slot, a wake-up mostly touches the first cache line, and a switch the first three. */
struct thread_state {
    __u64 wanted_from, ticks_lead; /* see waking_plan() */
    __u16 wake_latency;            /* from a wake-up to the run queue: a decaying maximum */
    struct wait_habit habit;
    __u16 sleep_state; /* as task_struct had it at the wake-up */
    bool is_watching;  /* see waking_is_answer() */
    bool limited;      /* by a CPU quota: `throttling` is in use */
    struct estimator estimator;
    struct timeline timeline;
    struct thread_run run;
    bool has_waker;   /* `waker` is of the wake-up that the timeline has timed */
    bool is_retrying; /* while `is_watching`: the wait is the next try for a monitor */
    __u32 swept_switches;
    struct throttling throttling;

    union {
        __u64 watched_socket; /* until a waker is taken, which ends the watch */
        struct thread_stacks waker;
    };
    struct thread_stacks sampled; /* by the last on-CPU sample */
    __u64 swept_kernel;           /* the kernel stack that a sweep took at `swept_switches` */
};

#define SLOT_FREE 0
#define SLOT_BEING_CLEARED 1

/* Whole cache lines, as the elements of a mappable array begin on a page. */
struct thread_slot {
    __u64 owner; /* the thread's task_number(), or one of SLOT_* */
    __u64 owners_note;
    struct thread_state state;
    __u64 others_note;
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct thread_slot) == 256, "a slot is four cache lines");

DEFINE_MAP(thread_slots, BPF_MAP_TYPE_ARRAY, __u32, struct thread_slot, 1, BPF_F_MMAPABLE);
DEFINE_MAP(thread_storage, BPF_MAP_TYPE_TASK_STORAGE, int, struct thread_state, 0,
           BPF_F_NO_PREALLOC);

/* A number for the task's address. The verifier gives one for the difference of two pointers. */
INLINE __u64 task_number(struct task_struct *task) {
    return (char *)task - (char *)&controls;
}

INLINE struct thread_slot *thread_slot_at(__u64 number) {
    __u32 index = number * 0x9e3779b97f4a7c15ULL >> settings.thread_slot_shift;
    return bpf_map_lookup_elem(&thread_slots, &index);
}

/* A word for a thread that can be reached without its task, which task storage cannot. */
INLINE volatile __u64 *thread_slot_note(struct thread_slot *slot, __u64 number) {
    return slot->owner == number ? &slot->owners_note : &slot->others_note;
}

/* Where a thread's state and note are. Without a state, it has not been seen yet. */
struct thread {
    struct thread_state *state;
    volatile __u64 *note;
};

INLINE struct thread thread_of(struct task_struct *task) {
    struct thread_slot *slot = thread_slot_at(task_number(task));
    if (RARELY(!slot))
        return (struct thread){0};
    struct thread thread = {&slot->state, &slot->owners_note};
    if (RARELY(slot->owner != task_number(task))) {
        thread.state = task->pid ? bpf_task_storage_get(&thread_storage, task, NULL, 0) : NULL;
        thread.note = &slot->others_note;
    }
    return thread;
}

/* Only at fork and in the sweep: creating task storage in a scheduler hook can wake kswapd under
 * the run-queue lock, and hang the machine. */
INLINE struct thread_state *thread_state_create(struct task_struct *task) {
    __u64 number = task_number(task);
    struct thread_slot *slot = thread_slot_at(number);
    /* An earlier task at this address has left its slot taken if its death was missed. */
    __u64 former = slot && slot->owner == number ? number : SLOT_FREE;
    if (slot && __sync_val_compare_and_swap(&slot->owner, former, SLOT_BEING_CLEARED) == former) {
        slot->owners_note = 0;
        __builtin_memset(&slot->state, 0, sizeof(slot->state));
        estimator_begin(&slot->state.estimator, WAIT_THRESHOLDS);
        __sync_lock_test_and_set(&slot->owner, number);
        return &slot->state;
    }
    struct thread_state *state =
        bpf_task_storage_get(&thread_storage, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (state)
        estimator_begin(&state->estimator, WAIT_THRESHOLDS);
    else
        count_loss(LOSS_NO_TASK_STORAGE);
    return state;
}

/* For a thread that is not waiting. Its next wait is measured against the counters as they are. */
INLINE void thread_find_quota(struct thread_state *state, struct task_struct *task) {
    state->limited = throttling_find_groups(&state->throttling, address_of(task));
    if (state->limited)
        throttling_note_wake_up(&state->throttling, task);
}

/* After the thread's death. Task storage goes with the task. */
INLINE void thread_state_release(__u64 number) {
    struct thread_slot *slot = thread_slot_at(number);
    if (slot)
        __sync_val_compare_and_swap(&slot->owner, number, SLOT_FREE);
}
