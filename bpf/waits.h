/* Off-CPU time. A wait is sampled by its length once it is over, so nearly every context switch
 * only writes a stamp, no long wait is missed, and totals are unbiased.
 *
 *   switch out     stamp the thread
 *   waking         draw the blocked time; if it is drawn, take the waker's stacks
 *   switch in      draw the time on the run queue
 *   resume         if either was drawn, take the thread's stacks, still those that it waited in
 *
 * A sweep can take over the time since a stamp. It and the hooks exchange the stamp atomically, so
 * each nanosecond has one owner. */
#pragma once

#include "bpf/counts.h"
#include "bpf/sites.h"
#include "bpf/thread_state.h"
#include "bpf/wait_detail.h"

/* A stamp is a time, with these in its low bits. */
#define PHASE_UNKNOWN 0
#define PHASE_RUNNING 1
#define PHASE_RUNNABLE 2
#define PHASE_BLOCKED 3
#define PHASE_MASK 3
#define STAMP_CREDITED 4 /* a sweep has counted the wait up to this time */
#define STAMP_TIME(stamp) ((stamp) & ~7ULL)

#define TASK_GROUP_DEPTH_MAX 8

INLINE __u64 now_for_stamp(void) {
    return STAMP_TIME(bpf_ktime_get_ns());
}

INLINE __u64 time_since(__u64 stamp, __u64 now) {
    return now > STAMP_TIME(stamp) ? now - STAMP_TIME(stamp) : 0;
}

/* CPU quotas */

INLINE __u64 throttled_time(const struct thread_state *state) {
    return kernel_word(state->quotas[0]) + (state->quotas[1] ? kernel_word(state->quotas[1]) : 0);
}

/* Find the nearest groups above the task that have a quota, such as its container and its pod. */
SUBPROGRAM int quotas_find(struct thread_state *state, __u64 task) {
    if (!state || !bpf_core_field_exists(struct cfs_bandwidth, quota))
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
    if (nearest != state->quotas[0] || next != state->quotas[1]) {
        state->quotas[0] = nearest;
        state->quotas[1] = next;
        state->throttled_before = throttled_time(state);
    }
    return 0;
}

INLINE void runnable_begin(struct thread_state *state, __u64 now) {
    state->began = now;
    if (state->quotas[0])
        state->throttled_before = throttled_time(state);
}

/* Drawing */

/* Lay a thread's short waits end to end and cut that line into stretches of one threshold. Each
 * stretch has one point, at random, and a wait weighs a threshold for each point in it. That gives
 * a wait of length d the weight d on average, and keeps a thread's total within one threshold. */
INLINE __u64 wait_weight(struct thread_state *state, __u64 stamp, __u64 length) {
    __u64 level = state->pace.level;
    if (level) {
        /* By the wait's start: a threshold that depended on its length would bias the total. */
        if (STAMP_TIME(stamp) - state->pace.since >= NS_PER_S)
            pace_review(&state->pace, STAMP_TIME(stamp), controls.thread_quota);
        level = state->pace.level & 7;
        if (level > state->peak_level)
            state->peak_level = level;
    }
    __u64 threshold = WAIT_THRESHOLD_NS << level;
    if (length >= threshold || stamp & STAMP_CREDITED)
        return length ?: 1;

    __u64 weight = 0;
    state->until_draw -= (__s32)(length >> level);
    for (int i = 0; i < 2 && state->until_draw <= 0; i++) {
        __s32 point = (__s32)(bpf_get_prandom_u32() % WAIT_THRESHOLD_NS + 1);
        state->until_draw += state->after_draw + point;
        state->after_draw = (__s32)WAIT_THRESHOLD_NS - point;
        weight += threshold;
    }
    return weight;
}

/* End the phase that `stamp` began. True if the wait is to be recorded. */
INLINE bool wait_draw(struct thread_state *state, struct task_struct *task, __u64 stamp, __u64 now,
                      struct drawn *ret) {
    __u64 weight = wait_weight(state, stamp, time_since(stamp, now));
    if (!weight || !task_in_scope(task))
        return false;
    *ret = (struct drawn){weight, time_since(state->began, now) ?: 1, state->began};
    state->pending = true;
    if (stamp & STAMP_CREDITED)
        state->credited = true;
    else
        pace_count(&state->pace, now, controls.thread_quota, WAIT_LEVEL_MAX);
    return true;
}

/* Describing */

/* The last bound on cost, for when even the highest thresholds draw too many waits. */
INLINE __u64 user_stack_take_in_budget(struct scratch *scratch, struct task_struct *task) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !walk_prepare(scratch, task))
        return HASH_NONE;
    __u64 now = bpf_ktime_get_ns();
    if (now - cpu->burst_since >= NS_PER_S) {
        cpu->burst_since = now;
        cpu->burst_walks = 0;
    }
    if (++cpu->burst_walks > settings.burst_walks)
        return HASH_SKIPPED;
    return user_stack_take(&scratch->walk);
}

INLINE void thread_totals_take(struct scratch *scratch, struct task_struct *task,
                               struct thread_state *state) {
    struct thread_totals *totals = &scratch->row.totals;
    totals->thread = thread_take(scratch, task);
    totals->started = task->start_time;
    totals->tid = task->pid;
    totals->wait_level = state->peak_level;
    totals->run_ns = task->se.sum_exec_runtime;
    totals->user_ticked_ns = task->utime;
    totals->system_ticked_ns = task->stime;
    totals->runnable_ns = state->runnable_ns;
    totals->blocked_ns = state->blocked_ns;
    totals->voluntary_switches = task->nvcsw;
    totals->involuntary_switches = task->nivcsw;
    totals->migrations = task->se.nr_migrations;
    totals->minor_faults = task->min_flt;
    totals->major_faults = task->maj_flt;
}

/* The hooks */

INLINE void thread_report_exit(struct task_struct *task, struct thread_state *state) {
    struct scratch *scratch = scratch_get(SCRATCH_SWITCH);
    if (!scratch || !task_in_scope(task))
        return;
    thread_totals_take(scratch, task, state);
    struct exit_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_EXIT;
    event.totals = scratch->row.totals;
    event_send(&event, sizeof(event), false);
}

INLINE void pending_clear(struct thread_state *state) {
    state->blocked.weight = state->runnable.weight = 0;
    state->pending = state->credited = false;
}

INLINE void pending_abandon(struct thread_state *state) {
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        count_lost(cpu, COUNT_BLOCKED, state->blocked.weight + state->runnable.weight);
    count_loss(LOSS_MISSED_RESUME);
    pending_clear(state);
}

INLINE void switch_out(struct task_struct *task, struct thread_state *state, bool preempted,
                       __u64 now) {
    /* The task's own state, not the tracepoint's argument: a signal may have cancelled the sleep.
     */
    __u32 run_state = task->__state;
    if (run_state == TASK_DEAD) {
        thread_report_exit(task, state);
        thread_state_release(state);
        return;
    }
    if (state->pending)
        pending_abandon(state);
    bool blocked = !preempted && run_state != TASK_RUNNING && run_state != TASK_WAKING;
    state->switches = task_switches(task);
    if (blocked)
        state->began = now;
    else
        runnable_begin(state, now);
    *(volatile __u64 *)&state->stamp = now | (blocked ? PHASE_BLOCKED : PHASE_RUNNABLE);
}

INLINE bool stamp_is_current(struct task_struct *task, const struct thread_state *state) {
    if (state->switches == task_switches(task))
        return true;
    count_loss(LOSS_STALE_STAMP);
    return false;
}

INLINE void switch_in(struct task_struct *task, struct thread_state *state, __u64 now) {
    __u64 stamp = __sync_lock_test_and_set(&state->stamp, now | PHASE_RUNNING);
    __u64 phase = stamp & PHASE_MASK, length = time_since(stamp, now);
    bool woken_early = state->woken_early;
    state->woken_early = false;
    if (phase == PHASE_UNKNOWN || !stamp_is_current(task, state) || phase == PHASE_RUNNING)
        return;

    if (phase == PHASE_BLOCKED && !woken_early) { /* the waking hook was missed */
        state->blocked_ns += length;
        if (wait_draw(state, task, stamp, now, &state->blocked)) {
            state->waker = (struct site){0};
            state->wait = (struct wait_detail){.state = 'S'};
        }
    } else {
        state->runnable_ns += length;
        if (wait_draw(state, task, stamp, now, &state->runnable)) {
            bool limited = state->quotas[0] && phase == PHASE_RUNNABLE;
            __u64 throttled = limited ? throttled_time(state) - state->throttled_before : 0;
            __u64 share = throttled >= length ? 1024 : throttled * 1024 / length;
            state->throttled_weight = throttled ? state->runnable.weight * share / 1024 : 0;
        }
    }
}

/* Whether the waker is a thread or an interrupt that borrowed it shows in the kernel stack, which
 * the daemon reads. */
INLINE void waker_take(void *context, struct site *waker) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = scratch_get(SCRATCH_WAKING);
    if (!scratch)
        return;
    *waker = (struct site){HASH_OUTSIDE, HASH_NONE, kernel_stack_take(context, &scratch->walk)};
    if (task->pid && task_in_scope(task)) {
        waker->thread = thread_take(scratch, task);
        waker->user_stack = user_stack_take_in_budget(scratch, task);
    }
}

INLINE void waking(void *context, struct task_struct *task, struct thread_state *state) {
    __u64 phase = *(volatile __u64 *)&state->stamp & PHASE_MASK;
    if (phase != PHASE_BLOCKED) {
        state->woken_early = phase == PHASE_RUNNING;
        return;
    }
    if (!stamp_is_current(task, state))
        return;
    __u64 now = now_for_stamp();
    __u64 stamp = __sync_lock_test_and_set(&state->stamp, now | PHASE_RUNNABLE);
    state->blocked_ns += time_since(stamp, now);
    if (wait_draw(state, task, stamp, now, &state->blocked)) {
        wait_describe_sleep(task, &state->wait);
        waker_take(context, &state->waker);
    }
    runnable_begin(state, now);
}

INLINE void wait_record(struct scratch *scratch, enum count_kind kind, const struct drawn *drawn,
                        __u64 weight) {
    if (!weight)
        return;
    scratch->key.kind = kind;
    scratch->value.total = weight;
    scratch->value.events =
        weight > drawn->length ? weight * EVENT_UNIT / drawn->length : EVENT_UNIT;
    scratch->value.longest_ns = drawn->length;
    scratch->value.longest_start = drawn->began;
    count_add(scratch);
}

INLINE void sleeper_send(__u32 tid, __u64 switches, __u64 user_stack, __u32 owner, __u32 end) {
    struct sleeper_event event = {EVENT_SLEEPER, tid, switches, user_stack, owner, end};
    event_send(&event, sizeof(event), false);
}

INLINE void resume(void *context) {
    struct cpu_state *cpu = this_cpu();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!cpu || cpu->settled_task == task_number(task))
        return;
    struct thread_state *state = thread_state_of(task);
    struct scratch *scratch = scratch_get(SCRATCH_RESUME);
    if (!state || !scratch)
        return;
    /* The hook on switches is not run for every one, and the wait then ends here. */
    if ((state->stamp & PHASE_MASK) >= PHASE_RUNNABLE)
        switch_in(task, state, now_for_stamp());
    if (!state->pending)
        return;

    struct count_key *key = &scratch->key;
    key->site.thread = thread_take(scratch, task);
    key->site.kernel_stack = kernel_stack_take(context, &scratch->walk);
    key->site.user_stack = user_stack_take_in_budget(scratch, task);
    key->waker = state->waker;
    key->wait = state->wait;
    wait_describe_call(task, &scratch->walk.saved, &key->wait);
    wait_record(scratch, COUNT_BLOCKED, &state->blocked, state->blocked.weight);

    key->waker = (struct site){0};
    key->wait.state = 'R';
    key->wait.flags = 0;
    if (state->runnable.weight) {
        wait_record(scratch, COUNT_THROTTLED, &state->runnable, state->throttled_weight);
        wait_record(scratch, COUNT_RUNQUEUE, &state->runnable,
                    state->runnable.weight - state->throttled_weight);
    }

    /* The thread may have woken before the daemon could read the stack of its credited time. */
    if (state->credited)
        sleeper_send(task->pid, state->switches, key->site.user_stack, 0, WALK_WHOLE);
    else
        cpu->waits_recorded++;
    pending_clear(state);
    quotas_find(state, address_of(task));
}
