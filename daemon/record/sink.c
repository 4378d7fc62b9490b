/* The capture's sink: routes the kernel's events to the layers, and its counts to the open window.
 */
#include "base/units.h"
#include "record/internal.h"

/* Past this many in a window, short-lived threads are merged and share their counters: a fork storm
 * must neither fill the memory nor push the history out of the store. */
#define SHORT_LIVED_THREADS_MAX 10000
#define SHORT_LIVED_RUN_NS (10 * NS_PER_MS)

/* A window with more samples gets no early drains, so that the count maps bound its growth. */
#define EARLY_DRAIN_SAMPLES_MAX 100000
/* Drain early after this many bytes of new stacks: only their counts show which process to charge,
 * and so which stacks can be shortened and dropped. */
#define EARLY_DRAIN_STACK_BYTES (4 * MIB)

static void on_stack(void *context, const struct stack_event *event) {
    dictionary_add_stack(&((struct recorder *)context)->dictionary, event);
}

static void on_thread(void *context, const struct thread_event *event, const char *cgroup) {
    struct recorder *recorder = context;
    dictionary_add_thread(&recorder->dictionary, event, cgroup);
    containers_note(&recorder->containers, cgroup, event->origin.hostname);
}

static void on_target(void *context, const struct target_event *event, const char *path) {
    dictionary_add_target(&((struct recorder *)context)->dictionary, event, path);
}

static void on_exec(void *context, const struct exec_event *event) {
    programs_note_exec(&((struct recorder *)context)->programs, event);
}

static void on_end(void *context, const struct end_event *event) {
    struct recorder *recorder = context;
    events_note_end(&recorder->events, event, recorder->open);
    const struct raw_thread *thread = dictionary_thread(&recorder->dictionary, event->thread);
    if (!thread || !recorder->options.process_ended)
        return;
    pid_t pid = (pid_t)thread->labels.pid;
    if (probe_options_name_process(recorder->options.probes, pid))
        leaks_note_end(&recorder->leaks, thread->labels.process, (int64_t)event->time);
    else
        leaks_release(&recorder->leaks, thread->labels.process);
    recorder->options.process_ended(recorder->options.context, pid);
}

static void on_new_code(void *context, const struct new_code_event *event) {
    struct recorder *recorder = context;
    if (event->former_process)
        leaks_release(&recorder->leaks, event->former_process);
    recorder->options.new_code(recorder->options.context, event);
}

static void on_file(void *context, const struct file_event *event, const char *path) {
    mapped_files_announce(((struct recorder *)context)->files, event, path);
}

static void on_scan(void *context, const struct scan_event *event) {
    prefetch_add(&((struct recorder *)context)->prefetch, &event->task);
}

static void on_sleeper(void *context, const struct sleeper_event *event) {
    struct recorder *recorder = context;
    dictionary_hold_stack(&recorder->dictionary, event->user_stack);
    sleepers_answer(recorder->sleepers, event,
                    threads_translate_tid(&recorder->threads, event->tid, event->owner));
}

static void on_thread_exit(void *context, const struct exit_event *event) {
    struct recorder *recorder = context;
    struct thread_totals totals = event->totals;
    if (totals.run_ns < SHORT_LIVED_RUN_NS && !threads_have_swept(&recorder->threads, &totals) &&
        ++recorder->open->short_lived_threads > SHORT_LIVED_THREADS_MAX)
        totals.thread =
            dictionary_merge_thread(&recorder->dictionary, totals.thread, (int64_t)totals.started);
    threads_note_exit(&recorder->threads, &totals, recorder->open);
    events_note_death(&recorder->events, totals.tid);
}

static void on_function(void *context, const struct code_event *event) {
    runtimes_add_function(((struct recorder *)context)->runtimes, event);
}

static void on_process(void *context, const struct process_event *event) {
    struct recorder *recorder = context;
    runtimes_add_instance(recorder->runtimes, event);
    const struct builds *builds = runtimes_builds(recorder->runtimes);
    if (builds_runtime(builds, event->build) && recorder->options.parts & 1U << KIND_GOROUTINES)
        goroutines_add_process(recorder->goroutines, event, &builds->by_number[event->build].build);
}

static void on_count(void *context, const struct count_key *key, const struct count_value *value,
                     const struct count_time *log) {
    struct recorder *recorder = context;
    struct dictionary *dictionary = &recorder->dictionary;
    if (!(recorder->options.parts & part_of_count(key->kind)) || key->wait.state == STATE_HELD)
        return;
    recorder->status.records += value->records;
    const struct raw_stack *stack = dictionary_stack(dictionary, key->stacks.user_stack);
    if (stack)
        mapped_files_note_walks(recorder->files, stack->frames, stack->depth, value->records);
    if (stack && stack->process && key->kind == COUNT_CPU)
        runtimes_note_samples(recorder->runtimes, stack->process, stack->frames, stack->depth,
                              value->records);

    struct raw_sample sample = {.key = *key, .value = *value};
    bool is_wait = part_of_count(key->kind) & PARTS_OF_WAITS;
    shorten_to_share(recorder, &sample.key.stacks, is_wait ? STACK_OF_WAIT : STACK_OF_SAMPLE);
    if (key->kind == COUNT_ALLOC)
        leaks_note_shortened(&recorder->leaks, key->stacks.user_stack,
                             sample.key.stacks.user_stack);
    shorten_to_share(recorder, &sample.key.waker, STACK_OF_WAIT);
    dictionary_note_counted(dictionary, sample.key.stacks.thread);
    dictionary_note_counted(dictionary, sample.key.waker.thread);
    raw_window_add(recorder->open, &sample, log);
}

static void on_lost(void *context, enum count_kind kind, uint64_t weight) {
    ((struct recorder *)context)->open->lost[kind] += weight;
}

static bool has_sleep(const struct sweep_row *swept) {
    return swept->kind != COUNT_CPU && swept->registers;
}

struct raw_sample sink_sample_of_swept(struct recorder *recorder, const struct sweep_row *swept) {
    if (has_sleep(swept))
        sleepers_want(recorder->sleepers, swept);
    dictionary_hold_stack(&recorder->dictionary, swept->sampled_user_stack);
    uint64_t began = swept->wait_began ?: (uint64_t)recorder->started_ns;
    return (struct raw_sample){
        .key.stacks = {swept->totals.thread, swept->sampled_user_stack, swept->kernel_stack},
        .key.wait = swept->wait,
        .key.kind = swept->kind,
        .sleep = has_sleep(swept) ? sleep_id(swept->totals.tid, swept->switches) : 0,
        .unfinished = true,
        .value.total = swept->waited_ns,
        .value.longest_start = began,
        .value.longest_ns = MAX(swept->swept_at, began) - began,
        .value.records = 1,
    };
}

static void add_wait_part(struct raw_window *raw, const struct sweep_row *swept,
                          struct raw_sample sample, enum count_kind kind, uint64_t weight) {
    struct count_time time = swept->where;
    time.start = sample.value.longest_start;
    time.length = sample.value.longest_ns;
    time.weight = weight;
    sample.key.kind = kind;
    sample.value.total = weight;
    sample.value.last_time = 1;
    if (weight)
        raw_window_add(raw, &sample, &time);
}

void sink_add_wait(struct recorder *recorder, const struct sweep_row *swept,
                   struct raw_window *raw) {
    struct raw_sample sample = sink_sample_of_swept(recorder, swept);
    add_wait_part(raw, swept, sample, COUNT_THROTTLED, swept->throttled_ns);
    add_wait_part(raw, swept, sample, swept->kind == COUNT_THROTTLED ? COUNT_RUNQUEUE : swept->kind,
                  swept->waited_ns - swept->throttled_ns);
}

void sink_note_program(struct recorder *recorder, const struct sweep_row *swept) {
    const struct raw_thread *thread =
        swept->pid == swept->totals.tid
            ? dictionary_thread(&recorder->dictionary, swept->totals.thread)
            : NULL;
    if (thread)
        programs_note_living(&recorder->programs, &thread->labels, &thread->origin);
}

static bool is_wanted_wait(const struct recorder *recorder, const struct sweep_row *swept) {
    const struct probe_options *probes = recorder->options.probes;
    return recorder->options.parts & 1U << KIND_OFFCPU && swept->wait.state != STATE_HELD &&
           (!probes || probe_options_have_cpu(probes, swept->where.cpu));
}

static void on_swept(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_note_swept(&recorder->threads, swept, recorder->open);
    dictionary_note_counted(&recorder->dictionary, swept->totals.thread);
    sink_note_program(recorder, swept);
    goroutines_note_swept(recorder->goroutines, swept);
    events_note_living(&recorder->events, swept, true, recorder->open);
    if (recorder->options.process_found && swept->pid == swept->totals.tid)
        recorder->options.process_found(recorder->options.context, (pid_t)swept->pid, &swept->task);
    if (swept->waited_ns && is_wanted_wait(recorder, swept))
        sink_add_wait(recorder, swept, recorder->open);
    else if (has_sleep(swept) && recorder->threads.sweeps == 0)
        sleepers_want(recorder->sleepers, swept);
}

struct capture_sink sink_new(struct recorder *recorder) {
    return (struct capture_sink){recorder,  on_stack,   on_thread,      on_file,
                                 on_scan,   on_sleeper, on_thread_exit, on_count,
                                 on_lost,   on_swept,   on_function,    on_process,
                                 on_target, on_exec,    on_end,         on_new_code};
}

void sink_drain(struct recorder *recorder) {
    shares_advance(recorder->shares, clock_ns(CLOCK_MONOTONIC));
    dictionary_begin_drain(&recorder->dictionary);
    recorder->drain_failed = capture_drain(recorder->options.capture, &recorder->sink) < 0;
    dictionary_end_drain(&recorder->dictionary);
}

void sink_read_events(struct recorder *recorder) {
    struct capture *capture = recorder->options.capture;
    capture_read_events(capture, &recorder->sink);
    if (recorder->dictionary.stack_bytes_added > EARLY_DRAIN_STACK_BYTES ||
        (capture_needs_drain(capture) && recorder->open->samples.count < EARLY_DRAIN_SAMPLES_MAX))
        sink_drain(recorder);
}
