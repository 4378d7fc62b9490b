#include "client/render/answer.h"
#include "client/render/events.h"
#include "client/render/waits/waits.h"

static struct json_object *add_thread(struct json_object *parent, const char *key,
                                      const struct named_thread *thread) {
    struct json_object *object = json_add_object(parent, key);
    json_add_uint(object, "pid", thread->pid);
    json_add_uint(object, "tid", thread->tid);
    json_add_string(object, "comm", thread->comm);
    json_add_string(object, "program", thread->program);
    if (thread->script)
        json_add_string(object, "script", thread->script);
    if (thread->unit)
        json_add_string(object, "unit", thread->unit);
    json_add_string(object, "name", thread->name);
    return object;
}

static void add_threads(struct json_object *object, const thread_list *threads) {
    struct json_object *array = json_add_array(object, "threads");
    VECTOR_FOREACH(thread, threads)
        add_thread(array, NULL, thread);
}

static void add_frames(struct json_object *object, const char *key, const frame_list *frames) {
    struct json_object *array = json_add_array(object, key);
    VECTOR_FOREACH(frame, frames)
        json_add_string(array, NULL, frame->text);
}

static void add_stack(struct json_object *object, const struct typical_stack *stack) {
    add_frames(object, "frames", &stack->excerpt);
    add_frames(object, "stack", &stack->whole);
}

static void add_targets(struct json_object *object, const target_list *targets) {
    json_add_string(object, "target", targets_main(targets));
    struct json_object *array = json_add_array(object, "targets");
    VECTOR_FOREACH(target, targets) {
        struct json_object *each = json_add_object(array, NULL);
        json_add_string(each, "target", target->name);
        json_add_real(each, "share", target->share);
    }
}

static void add_deadlocks(struct json_object *root, const deadlock_list *deadlocks) {
    struct json_object *array = json_add_array(root, "deadlocks");
    VECTOR_FOREACH(deadlock, deadlocks) {
        struct json_object *object = json_add_object(array, NULL);
        struct span span = deadlock->span;
        json_add_time(object, "since", span.start_ns);
        json_add_int(object, "duration_us", (span.end_ns - span.start_ns) / NS_PER_US);
        json_add_bool(object, "ongoing", deadlock->ongoing);
        struct json_object *threads = json_add_array(object, "threads");
        for (size_t i = 0, count = deadlock->threads.count; i < count; i++) {
            struct json_object *thread = add_thread(threads, NULL, &deadlock->threads.items[i]);
            json_add_uint(thread, "owner_tid", deadlock->threads.items[(i + 1) % count].tid);
            add_stack(thread, &deadlock->stacks.items[i]);
        }
    }
}

/* stalls and why */

static void add_cpus(struct json_object *parent, const struct cpu_use *use) {
    if (!use)
        return;
    struct json_object *object = json_add_object(parent, "cpus");
    if (use->cgroup) {
        json_add_string(object, "cgroup", use->cgroup);
    } else {
        json_add_uint(object, "count", use->count);
        json_add_real(object, "idle", use->idle);
        json_add_real(object, "steal", use->steal);
        json_add_real(object, "outside", use->outside);
    }
    struct json_object *users = json_add_array(object, "users");
    for (size_t i = 0; i < use->user_count; i++) {
        struct json_object *user = json_add_object(users, NULL);
        json_add_real(user, "cpus", use->users[i].cpus);
        add_threads(user, &use->users[i].threads);
    }
}

static void add_share(struct json_object *object, const struct share *share) {
    json_add_real(object, "share", share->fraction);
    json_add_uint(object, "records", share->whole.records);
    json_add_bool(object, "few_samples", estimate_has_few_samples(&share->whole));
}

static const char *const link_names[LINK_COUNT] = {
    "waker", "likely_holder", "owner", "timer", "interrupt", "outside", "likely_holder"};
static const char *const doubt_names[DOUBT_COUNT] = {NULL,        "no_waker",    "short_waits",
                                                     "no_times",  "few_records", "long_chain",
                                                     "no_holder", "goroutine"};

static void add_step(struct json_object *object, const struct chain_step *step) {
    json_add_string(object, "link", link_names[step->link]);
    add_share(object, &step->share);
    json_add_bool(object, "handed_on", step->handed_on);
    json_add_bool(object, "peers", step->peers);
    add_threads(object, &step->threads);
    add_stack(object, &step->stack);
    json_add_bool(object, "deadlocked", step->deadlocked);
    struct json_object *others = json_add_array(object, "other_wakers");
    for (size_t i = 0; i < step->other_count; i++) {
        struct json_object *other = json_add_object(others, NULL);
        json_add_string(other, "link", link_names[step->others[i].link]);
        json_add_real(other, "share", step->others[i].share);
        add_threads(other, &step->others[i].threads);
        add_stack(other, &step->others[i].stack);
    }

    const struct chain_activity *activity = step->activity;
    object = json_add(object, "activity", activity ? json_object_new_object() : NULL);
    if (!activity)
        return;
    json_add_string(object, "reason", activity->reason ? reason_names[activity->reason] : NULL);
    add_share(object, &activity->share);
    add_targets(object, &activity->targets);
    add_stack(object, &activity->stack);
    add_cpus(object, activity->cpus);
}

static void add_chain(struct json_object *object, const struct chain *chain) {
    struct json_object *steps = json_add_array(object, "chain");
    for (size_t i = 0; i < chain->step_count; i++)
        add_step(json_add_object(steps, NULL), &chain->steps[i]);
    add_cpus(object, chain->cpus);
    json_add_string(object, "doubt", doubt_names[chain->doubt]);
}

static void add_parked(struct json_object *object, struct parked parked) {
    object = json_add(object, "goroutines", parked.goroutines ? json_object_new_object() : NULL);
    if (!object)
        return;
    json_add_real(object, "count", parked.goroutines);
    json_add_uint(object, "longest_s", parked.longest_s);
}

static void add_stalls(struct json_object *root, const struct stalls *stalls) {
    struct json_object *array = json_add_array(root, "stalls");
    VECTOR_FOREACH(stall, &stalls->list) {
        struct json_object *object = json_add_object(array, NULL);
        json_add_time(object, "start", stall->span.start_ns);
        json_add_int(object, "duration_us", span_length_ns(stall->span) / NS_PER_US);
        json_add_bool(object, "ongoing", stall->ongoing);
        add_threads(object, &stall->threads);
        add_parked(object, stall->parked);
        json_add_string(object, "reason", stall->reason ? reason_names[stall->reason] : NULL);
        json_add_string(object, "target", stall->target);
        add_stack(object, &stall->stack);
        add_chain(object, &stall->chain);
    }
}

void stalls_print_json(const struct stalls *stalls, const struct answer *answer) {
    AUTO_JSON *root = answer_json(answer);
    add_stalls(root, stalls);
    json_add_uint(root, "more", stalls->left_out);
    json_print(root);
}

static void add_wait(struct json_object *object, const struct wait *wait) {
    json_add_string(object, "reason", reason_names[wait->reason]);
    json_add_uint(object, "total", wait->breakdown.total);
    add_targets(object, &wait->targets);
    add_parked(object, wait->parked);
    /* Readings do not show how many waits there were. */
    bool was_read = wait_is_of_goroutines(wait);
    int64_t parked_ns = wait->parked.longest_s * NS_PER_S;
    json_add_wait_count(object,
                        was_read ? &(struct estimate){.count_variance = 1} : &wait->estimate);
    json_add_uint(object, "longest_us",
                  was_read ? (uint64_t)parked_ns / NS_PER_US : wait->longest->longest_us);
    json_add_time(object, "longest_start", MAX(wait->longest->longest_start_ns - parked_ns, 0));
    json_add_bool(object, "longest_ongoing", wait->ongoing);
    json_add(object, "before", wait->compared ? json_object_new_int64(wait_before_us(wait)) : NULL);
    json_add_bool(object, "grown", wait->grown || wait->slowed);
    add_threads(object, &wait->threads);
    add_stack(object, &wait->stack);

    const struct chain *chain = wait->chain;
    json_add_span(json_add_object(object, "followed"), chain->followed);
    add_chain(object, chain);
    json_add(object, "cause_of", chain->cause_of ? json_object_new_uint64(chain->cause_of) : NULL);
    json_add(object, "folded_under",
             wait->folded_under ? json_object_new_uint64(wait->folded_under) : NULL);
}

static void add_others(struct json_object *object, const struct other_waits *others) {
    json_add_uint(object, "waits", others->count);
    json_add_uint(object, "total", others->total);
    add_threads(object, &others->threads);
}

static void add_time_split(struct json_object *object, const struct time_split *split) {
    struct json_object *time = json_add_object(object, "time");
    json_add_uint(time, "running", split->running);
    json_add_uint(time, "runnable", split->runnable);
    json_add_uint(time, "blocked", split->blocked);
    struct json_object *reasons = json_add_object(object, "reasons");
    VECTOR_FOREACH(each, &split->reasons)
        json_add_uint(reasons, reason_names[each->reason], each->total);
    add_threads(object, &split->threads);
}

void why_print_json(const struct why *why, const struct answer *answer) {
    AUTO_JSON *root = answer_json(answer);
    add_time_split(root, &why->all);
    add_time_split(json_add_object(root, "active"), &why->active);
    add_deadlocks(root, &why->deadlocks);
    add_stalls(root, &why->stalls);
    json_add_events(root, &why->events);
    json_add_bool(root, "compared", why->compared);
    struct json_object *waits = json_add_array(root, "waits");
    for (size_t i = 0; i < why->explained; i++)
        add_wait(json_add_object(waits, NULL), &why->waits.items[i]);
    add_others(json_add_object(root, "more"), &why->smaller);
    add_others(json_add_object(root, "idle"), &why->idle);
    struct json_object *goroutines = json_add_object(root, "goroutines");
    json_add_uint(goroutines, "total", why->goroutines->total);
    add_others(json_add_object(goroutines, "more"), &why->smaller_goroutines);
    add_others(json_add_object(goroutines, "idle"), &why->idle_goroutines);
    json_print(root);
}

/* stacks */

static void add_group(struct json_object *object, const struct thread_group *group) {
    bool running = group->running;
    json_add_string(object, "state", (char[]){group->state, '\0'});
    json_add_string(object, "reason", running ? NULL : reason_names[group->longest->reason]);
    json_add_string(object, "syscall", group->syscall);
    add_targets(object, &group->targets);
    json_add_bool(object, "deadlocked", group->deadlocked);
    struct json_object *threads = json_add_array(object, "threads");
    for (size_t i = 0; i < group->threads.count; i++) {
        const struct thread_wait *wait = &group->waits.items[i];
        struct json_object *thread = add_thread(threads, NULL, &group->threads.items[i]);
        json_add(thread, "duration_us", running ? NULL : json_object_new_uint64(wait->duration_us));
        json_add_bool(thread, "at_least", wait->at_least);
        json_add_string(thread, "target", wait->target_name);
    }
    add_frames(object, "stack", &group->stack);
    json_add(object, "owner_tid",
             group->owner_tid ? json_object_new_int64(group->owner_tid) : NULL);
    if (group->owner.tid)
        add_thread(object, "owner", &group->owner);
    else
        json_add(object, "owner", NULL);
}

static void add_goroutine_group(struct json_object *object, const struct goroutine_group *group) {
    add_thread(object, "process", &group->process);
    json_add_real(object, "count", group->parked.goroutines);
    json_add_string(object, "reason", reason_names[group->reason]);
    json_add_uint(object, "shortest_s", group->shortest_s);
    json_add_uint(object, "longest_s", group->parked.longest_s);
    add_targets(object, &group->targets);
    add_frames(object, "stack", &group->stack);
    add_chain(object, &group->chain);
}

void thread_dump_print_json(const struct thread_dump *dump) {
    AUTO_JSON *root = json_object_new_object();
    json_add_time(root, "time", dump->time_ns);
    json_add_uint(root, "thread_count", dump->thread_count);
    add_deadlocks(root, &dump->deadlocks);
    struct json_object *groups = json_add_array(root, "groups");
    VECTOR_FOREACH(group, &dump->groups)
        add_group(json_add_object(groups, NULL), group);
    struct json_object *goroutines = json_add_array(root, "goroutines");
    VECTOR_FOREACH(group, &dump->goroutines)
        add_goroutine_group(json_add_object(goroutines, NULL), group);
    json_print(root);
}
