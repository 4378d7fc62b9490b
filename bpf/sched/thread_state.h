/* What is kept for each thread between the scheduler's hooks, and where.
 *
 * A lookup in task storage is a call and three dependent reads, and a context switch needs three.
 * So most threads have a slot in an array, found from the task's address with no call, and task
 * storage takes those whose slot another has. */
#pragma once

#include "bpf/base/cpus.h"
#include "bpf/sample/estimator.h"
#include "bpf/sched/throttling.h"

struct thread_state {
    __u64 owner; /* in a slot: the thread's task_number(), or one of SLOT_* */

    /* What every switch touches comes first. */
    __u64 stamp;
    __u64 switches;                     /* when it was stamped: another count means a missed hook */
    __u64 began, runnable_since;        /* of this wait; a sweep restarts neither */
    __u64 run_before, run_delay_before; /* the scheduler's counts when it began */
    __u64 slept_ns;                     /* up to its wake-up, less what sweeps credited */
    __u64 runnable_ns, blocked_ns;
    __u32 sleep_state;     /* as task_struct has it */
    __u32 wake_latency_ns; /* from a wake-up to the run queue: a decaying maximum */
    __u8 sleep_flags;      /* STAMP_* of the stamp that the wake-up replaced */
    __u8 has_waker;
    __u8 peak_level;
    struct estimator estimator;
    struct throttling throttling;

    struct thread_stacks waker;
    struct thread_stacks sampled;       /* by the last on-CPU sample */
    __u64 swept_switches, swept_kernel; /* the kernel stack that the last sweep took */
    __u64 asleep_switches;              /* at the sleep that a sweep last credited, or 0 */
};

#define SLOT_FREE 0
#define SLOT_BEING_CLEARED 1

/* Whole cache lines, as the elements of a mappable array begin on a page. */
struct thread_slot {
    struct thread_state state;
} __attribute__((aligned(64)));

DEFINE_MAP(thread_slots, BPF_MAP_TYPE_ARRAY, __u32, struct thread_slot, 1, BPF_F_MMAPABLE);
DEFINE_MAP(thread_storage, BPF_MAP_TYPE_TASK_STORAGE, int, struct thread_state, 0,
           BPF_F_NO_PREALLOC);

/* A number for the task's address. The verifier gives one for the difference of two pointers. */
INLINE __u64 task_number(struct task_struct *task) {
    return (char *)task - (char *)&controls;
}

INLINE struct thread_state *thread_slot_of(struct task_struct *task) {
    __u32 index = task_number(task) * 0x9e3779b97f4a7c15ULL >> settings.thread_slot_shift;
    return bpf_map_lookup_elem(&thread_slots, &index);
}

INLINE struct thread_state *thread_state_of(struct task_struct *task) {
    if (!task->pid)
        return NULL;
    struct thread_state *slot = thread_slot_of(task);
    if (slot && slot->owner == task_number(task))
        return slot;
    return bpf_task_storage_get(&thread_storage, task, NULL, 0);
}

/* Only at fork and in the sweep: creating task storage in a scheduler hook can wake kswapd under
 * the run-queue lock, and hang the machine. */
INLINE struct thread_state *thread_state_create(struct task_struct *task) {
    struct thread_state *state = thread_slot_of(task);
    __u64 number = task_number(task);
    /* An earlier task at this address has left its slot taken if its last switch was missed. */
    __u64 former = state && state->owner == number ? number : SLOT_FREE;
    if (state && __sync_val_compare_and_swap(&state->owner, former, SLOT_BEING_CLEARED) == former) {
        __builtin_memset(&state->stamp, 0, sizeof(*state) - sizeof(state->owner));
        estimator_begin(&state->estimator, WAIT_THRESHOLDS);
        __sync_lock_test_and_set(&state->owner, number);
        return state;
    }
    state = bpf_task_storage_get(&thread_storage, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (state)
        estimator_begin(&state->estimator, WAIT_THRESHOLDS);
    else
        count_loss(LOSS_NO_TASK_STORAGE);
    return state;
}

/* At the thread's last switch. Task storage goes with the task. */
INLINE void thread_state_release(struct thread_state *state) {
    *(volatile __u64 *)&state->owner = SLOT_FREE;
}
