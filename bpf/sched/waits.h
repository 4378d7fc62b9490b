/* Off-CPU time. A wait is sampled by its length once it is over (estimator.h), so nearly every
 * context switch only notes the scheduler's counts, no long wait is missed, and totals are
 * unbiased.
 *
 * This is the hook that runs when a thread resumes. It divides the wait into blocked and runnable
 * time (timeline.h), and samples each. If either is to be recorded, it takes the thread's stacks,
 * which are still those that it waited in. The only other hook is in waking.h. */
#pragma once

#include "bpf/runtimes/hotspot_locks.h"
#include "bpf/sample/counts.h"
#include "bpf/sched/totals.h"
#include "bpf/sched/wait_detail.h"
#include "bpf/sched/waking.h"
#include "bpf/targets/take.h"

/* A wait that is recorded only for its waker weighs the least that a file can hold. It has been
 * through the estimator, which accounts for its time. */
#define WAKER_ONLY_WEIGHT_NS 1000

/* The thread has run without the resume hook, so its waits before and after have no stacks. */
INLINE void waits_count_as_lost(struct task_struct *task, struct thread_state *state,
                                __u64 lost_ns) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !task_in_scope(task))
        return;
    state->timeline.blocked_ns += lost_ns;
    count_lost(cpu, COUNT_BLOCKED, lost_ns);
    count_loss(LOSS_MISSED_RESUME);
    count_loss(LOSS_STALE_STAMP); /* the last of them began at an unknown time */
}

/* The weight with which to record a part, or 0. The rest of a wait that a sweep has credited is
 * always recorded: only it has the waker. */
INLINE __u64 wait_weigh(struct cpu_state *cpu, struct thread_state *state,
                        const struct wait_part *part, __u64 least_spared_ns, __u64 now) {
    if (part->credited)
        return part->uncredited_ns ?: 1;
    if (long_wait_spare(&state->habit, &state->estimator, &cpu->long_waits_paid_at,
                        part->uncredited_ns, least_spared_ns, now, settings.long_wait_price_ns))
        return part->uncredited_ns;
    return estimator_weigh(&state->estimator, WAIT_THRESHOLDS, part->uncredited_ns, now,
                           controls.thread_quota);
}

/* Inline, these branches would multiply the paths that the verifier follows. */
SUBPROGRAM int wait_record(struct scratch *scratch, enum count_kind kind, __u64 began, __u64 length,
                           __u64 weight) {
    if (!scratch || !weight)
        return 0;
    length = length ?: 1;
    scratch->key.kind = kind;
    scratch->value.total = weight;
    scratch->value.events = weight > length ? weight * EVENT_UNIT / length : EVENT_UNIT;
    scratch->value.events_variance = events_variance(scratch->value.events);
    scratch->value.longest_ns = length;
    scratch->value.longest_start = began;
    scratch->time.start = began;
    scratch->time.length = length;
    scratch->time.weight = weight;
    count_add(scratch);
    return 0;
}

/* A wait that has ended, and the weights with which its parts are to be recorded. */
struct wait {
    struct wait_parts parts;
    __u64 blocked_weight, runnable_weight;
    bool slept;
};

/* The stacks and the target are in scratch->key. */
INLINE void wait_record_parts(struct scratch *scratch, struct task_struct *task,
                              const struct thread_state *state, const struct wait *wait) {
    wait_describe_cpus(task, &scratch->time);
    struct count_key *key = &scratch->key;
    key->waker = (struct thread_stacks){0};
    if (waker_is_taken(state))
        key->waker = state->waker;
    wait_describe_sleep(task, state->sleep_state, &key->wait);
    wait_describe_call(task, &scratch->walk.saved, &key->wait);
    wait_record(scratch, COUNT_BLOCKED, wait->parts.blocked.began, wait->parts.blocked.length,
                wait->blocked_weight);
    if (!wait->runnable_weight)
        return;

    key->waker = (struct thread_stacks){0};
    key->target = 0;
    key->wait.state = 'R';
    key->wait.flags = 0;
    const struct wait_part *runnable = &wait->parts.runnable;
    __u64 throttled = throttling_end(&state->throttling, task, wait->slept);
    throttled = throttled_part(wait->runnable_weight, throttled, runnable->length);
    wait_record(scratch, COUNT_THROTTLED, runnable->began, runnable->length, throttled);
    wait_record(scratch, COUNT_RUNQUEUE, runnable->began, runnable->length,
                wait->runnable_weight - throttled);
}

/* The user stack is in scratch->key, and the target in scratch->target. */
SUBPROGRAM int sleeper_send(struct scratch *scratch, __u32 tid, __u64 switches, __u32 owner,
                            __u32 end) {
    if (!scratch)
        return 0;
    struct sleeper_event event = {
        EVENT_SLEEPER,          tid,   switches, scratch->key.stacks.user_stack,
        scratch->target.result, owner, end};
    return event_send(&event, sizeof(event), false);
}

/* Inline, these branches would multiply the paths that the verifier follows. */
SUBPROGRAM int wait_target_take(struct scratch *scratch, __u64 is_wanted, __u64 blocked_ns,
                                __u32 sleep_state) {
    if (!scratch)
        return 0;
    scratch->target.result = 0;
    if (is_wanted && blocked_ns && scratch->key.stacks.user_stack >= HASH_FIRST)
        target_take(scratch, bpf_task_pt_regs(bpf_get_current_task_btf()), blocked_ns, sleep_state);
    scratch->key.target = scratch->target.result;
    return 0;
}

/* A Java thread waits for a monitor in tries that time out. */
INLINE bool walk_may_be_try(const struct walk *walk) {
    return walk->generated.code_bytes && walk->saved.syscall == SYSCALL_FUTEX &&
           syscall_argument(&walk->saved, 3);
}

/* Only the last try has the holder as its waker, and may be too short to be sampled. So the wait
 * after a long one with a timeout is watched. A record of an answer starts no watch, so there is at
 * most one for each sampled wait. */
SUBPROGRAM int wait_watch_next(struct scratch *scratch, struct thread_state *state,
                               __u64 blocked_ns, __u64 weight, __u64 credited) {
    if (!scratch || !state || (weight <= WAKER_ONLY_WEIGHT_NS && !credited))
        return 0;
    bool may_be_try = blocked_ns >= LONG_WAIT_NS && walk_may_be_try(&scratch->walk);
    state->watched_socket = target_unanswered_socket(scratch);
    state->is_watching = state->watched_socket || may_be_try;
    state->is_retrying = may_be_try && scratch->key.stacks.user_stack >= HASH_FIRST &&
                         hotspot_awaits_held_monitor(&scratch->walk);
    return 0;
}

/* The thread may have woken before the daemon could read the stack that a sweep reported. After a
 * try for a monitor it waits on, so that has an owner too. */
SUBPROGRAM int wait_send_reported(struct scratch *scratch, __u32 tid, __u64 switches) {
    if (!scratch)
        return 0;
    bool has_owner =
        scratch->key.stacks.user_stack >= HASH_FIRST && walk_may_be_try(&scratch->walk);
    return sleeper_send(scratch, tid, switches, has_owner ? hotspot_lock_owner(&scratch->walk) : 0,
                        WALK_WHOLE);
}

/* Take the stacks of a wait that is to be recorded, or that a sweep has reported. */
INLINE void wait_take(void *context, struct cpu_state *cpu, struct task_struct *task,
                      struct thread_state *state, const struct wait *wait, __u64 stamp) {
    struct scratch *scratch = scratch_get(SCRATCH_RESUME);
    if (!scratch || !task_in_scope(task))
        return;

    /* A walk that only a query wants takes nothing from the recording's budget. */
    bool recorded = wait->blocked_weight || wait->runnable_weight;
    struct thread_stacks *stacks = &scratch->key.stacks;
    stacks->thread = thread_take(scratch, task);
    stacks->user_stack = wait_user_stack_take(scratch, task, recorded);
    wait_target_take(scratch, wait->blocked_weight | (stamp & STAMP_REPORTED),
                     wait->parts.blocked.length, state->sleep_state);
    if (stamp & STAMP_REPORTED)
        wait_send_reported(scratch, task->pid, task_switches(task));
    if (!recorded)
        return;

    stacks->kernel_stack = kernel_stack_take(context, &scratch->walk);
    wait_record_parts(scratch, task, state, wait);
    wait_watch_next(scratch, state, wait->parts.blocked.length, wait->blocked_weight,
                    wait->parts.blocked.credited);
    if (!(stamp & STAMP_CREDITED))
        cpu->waits_recorded++;
    thread_find_quota(state, task);
}

INLINE bool wait_ends_watch(const struct thread_state *state) {
    return RARELY(state->is_watching) && waker_is_taken(state);
}

/* Inline, these branches would multiply the paths that the verifier follows. */
SUBPROGRAM int run_follow(struct thread_run *run, __u32 slept, __u64 blocked_ns) {
    if (run && run->grace && slept)
        run_note_sleep(run, blocked_ns, wait_may_be_poll(bpf_get_current_task_btf()));
    return 0;
}

/* End any wait, and return when the thread's run counts from. */
INLINE __u64 wait_end(void *context, struct cpu_state *cpu, struct task_struct *task,
                      struct thread_state *state, __u64 left, struct moment now,
                      const struct scheduled *counts) {
    struct timeline *timeline = &state->timeline;
    __u64 stamp = __sync_lock_test_and_set(&timeline->stamp, STAMP(now.time, STAMP_KNOWN));
    if (!stamp)
        return now.time;
    if (counts->switches - timeline->counts.switches != 1) {
        waits_count_as_lost(task, state, timeline_lost_ns(timeline, stamp, left, now.time));
        state->run.grace = 0;
        return now.time;
    }

    struct wait wait = {.slept = counts->sleeps != timeline->counts.sleeps};
    __u64 end = timeline_end_wait(timeline, stamp, left, now, counts, &wait.parts);
    run_follow(&state->run, wait.slept, wait.parts.blocked.length);
    wake_latency_note(state, end - wait.parts.runnable.length);
    __u64 spared_ns = long_wait_least(&state->habit, cpu->long_waits_paid_at, end);
    wait.blocked_weight = wait_weigh(cpu, state, &wait.parts.blocked, spared_ns, end);
    if (wait_ends_watch(state)) {
        wait.blocked_weight = wait.blocked_weight ?: WAKER_ONLY_WEIGHT_NS;
        state->is_watching = false;
    }
    spared_ns = long_wait_least_queued(counts, spared_ns, cpu->long_waits_paid_at, end);
    wait.runnable_weight = wait_weigh(cpu, state, &wait.parts.runnable, spared_ns, end);
    wait_habit_note(&state->habit, wait.parts.blocked.length + wait.parts.runnable.length);
    if (wait.blocked_weight || wait.runnable_weight || stamp & STAMP_REPORTED)
        wait_take(context, cpu, task, state, &wait, stamp);
    return end;
}

/* The same for nearly every wait: one that is too short for a sweep to claim, is not recorded, and
 * cannot end a run. False, and nothing is done, for any other. */
INLINE bool wait_pass(struct thread_state *state, __u64 left, struct moment now,
                      const struct scheduled *counts) {
    struct timeline *timeline = &state->timeline;
    __u64 length = now.time - left;
    if (RARELY(STAMP_FLAGS(timeline->stamp) != STAMP_KNOWN ||
               counts->switches - timeline->counts.switches != 1 ||
               length >= WAIT_THRESHOLD_NS / 2 || estimator_is_due(&state->estimator, now.time) ||
               (state->run.grace && counts->sleeps != timeline->counts.sleeps) ||
               wait_ends_watch(state) ||
               !estimator_pass(&state->estimator, WAIT_THRESHOLDS, length)))
        return false;
    timeline->stamp = STAMP(now.time, STAMP_KNOWN);
    __u64 runnable_ns = timeline_runnable_ns(timeline, left, now, counts);
    timeline->blocked_ns += length - runnable_ns;
    timeline->runnable_ns += runnable_ns;
    wake_latency_note(state, now.time - runnable_ns);
    if (RARELY(state->habit.usual_ms))
        wait_habit_note(&state->habit, length);
    return true;
}

INLINE void resume(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_state *cpu = cpu_of_current(task);
    __u32 switches = task_switches(task);
    if (RARELY(!cpu || cpu_is_in_run(cpu, task, switches)))
        return; /* the scheduler has chosen the same task again */
    if (RARELY(cpu->exiting))
        exit_finish();
    __u64 arrival = cpu_end_run(cpu, task);
    cpu_begin_run(cpu, task, switches);
    struct thread thread = thread_of(task);
    struct thread_state *state = thread.state;
    if (RARELY(!state))
        return;

    struct moment now = scheduler_moment(cpu, arrival);
    struct scheduled counts = task_scheduled(task, now.time);
    if (RARELY(state->estimator.level > state->estimator.peak_level))
        state->estimator.peak_level = state->estimator.level;
    __u64 left = thread_left(task, thread);
    if (RARELY(!wait_pass(state, left, now, &counts))) {
        if (counts.switches == state->timeline.counts.switches)
            return; /* likewise, at this CPU's first call */
        estimator_review(&state->estimator, now.time, controls.thread_quota);
        now.time = wait_end(context, cpu, task, state, left, now, &counts);
        waking_plan(state, cpu, now, counts.run_ns);
    } else if (RARELY(state->timeline.woken)) {
        waking_plan(state, cpu, now, counts.run_ns);
    }

    timeline_begin(&state->timeline, now, &counts);
    if (RARELY(state->limited))
        throttling_note_arrival(&state->throttling, task);
    if (RARELY(task->flags & PF_EXITING))
        exit_prepare(cpu, task, state);
}
