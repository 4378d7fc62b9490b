/* Tells time over a cgroup's CPU quota from other time on the run queue.
 *
 * A cgroup has a queue on each CPU, and each is throttled apart. When a queue may run again, the
 * kernel adds the time to that queue's counter, and to one of the limited group, which thus sums
 * all CPUs. */
#pragma once

#include "bpf/base/settings.h"

#define TASK_GROUP_DEPTH_MAX 8
#define QUOTA_PERIOD_MAX_NS NS_PER_S

/* The part of a thread's state that this file keeps. */
struct throttling {
    __u64 groups[2];                   /* addresses of the counters of the groups that limit it */
    __u64 queue;                       /* the address of its queue when it last became runnable */
    __u64 groups_before, queue_before; /* the counters at that time */
};

INLINE __u64 groups_throttled_ns(const struct throttling *throttling) {
    return kernel_word(throttling->groups[0]) +
           (throttling->groups[1] ? kernel_word(throttling->groups[1]) : 0);
}

/* A run queue's throttled time, whichever group above it was over its quota. Before Linux 6.6 only
 * the clock of load tracking has this, which runs slow on a busy CPU that is below its highest
 * frequency. */
INLINE __u64 queue_throttled_ns(__u64 address) {
    struct cfs_rq *queue = (void *)address;
    if (bpf_core_field_exists(queue->throttled_clock_self_time))
        return BPF_CORE_READ(queue, throttled_clock_self_time);
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
        return BPF_CORE_READ(queue, throttled_clock_pelt_time);
    return 0;
}

INLINE __u64 task_queue(struct task_struct *task) {
    return bpf_core_field_exists(task->se.cfs_rq) ? (__u64)BPF_CORE_READ(task, se.cfs_rq) : 0;
}

/* A throttled thread stops within one system call, and the counter grows only when it may run
 * again. So the counter at its arrival is also that at its preemption. */
INLINE void throttling_note_arrival(struct throttling *throttling, struct task_struct *task) {
    throttling->queue = task_queue(task);
    throttling->queue_before = queue_throttled_ns(throttling->queue);
}

INLINE void throttling_note_wake_up(struct throttling *throttling, struct task_struct *task) {
    throttling_note_arrival(throttling, task);
    throttling->groups_before = groups_throttled_ns(throttling);
}

/* Call when it runs. Returns how long it may have been throttled since, which can exceed its wait.
 *
 * A wake-up chooses the CPU after the hook has run, so the queue may differ from the one that was
 * noted. A group's queues run out at about the same time, and the noted one stands in for it.
 * If that one was not throttled at all, only the sum is left. */
INLINE __u64 throttling_end(const struct throttling *throttling, struct task_struct *task,
                            bool slept) {
    if (!throttling->groups[0])
        return 0;
    __u64 throttled = queue_throttled_ns(throttling->queue) - throttling->queue_before;
    if (throttled || !slept || task_queue(task) == throttling->queue)
        return throttled;
    return groups_throttled_ns(throttling) - throttling->groups_before;
}

/* The throttled share of a weight that stands for a wait of that length. */
INLINE __u64 throttled_part(__u64 weight, __u64 throttled, __u64 length) {
    if (!throttled)
        return 0;
    return throttled >= length ? weight : weight * (throttled * 1024 / length) / 1024;
}

INLINE bool task_is_throttled(const struct throttling *throttling, struct task_struct *task) {
    return bpf_core_field_exists(struct cfs_rq, throttle_count) && throttling->groups[0] &&
           BPF_CORE_READ(task, se.cfs_rq, throttle_count);
}

/* Find the nearest groups above the task that have a quota, such as its container and its pod.
 * False if there is none. */
SUBPROGRAM int throttling_find_groups(struct throttling *throttling, __u64 task) {
    if (!throttling || !bpf_core_field_exists(struct cfs_bandwidth, quota))
        return 0;
    __u64 nearest = 0, next = 0;
    struct task_group *group = BPF_CORE_READ((struct task_struct *)task, sched_task_group);
    for (int i = 0; i < TASK_GROUP_DEPTH_MAX && group && !next; i++) {
        if (BPF_CORE_READ(group, cfs_bandwidth.quota) != QUOTA_UNLIMITED) {
            __u64 address = (__u64)&group->cfs_bandwidth.throttled_time;
            if (nearest)
                next = address;
            else
                nearest = address;
        }
        group = BPF_CORE_READ(group, parent);
    }
    throttling->groups[0] = nearest;
    throttling->groups[1] = next;
    return nearest != 0;
}
