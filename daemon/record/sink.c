/* Takes what the kernel hands over into the catalog and the open window. */
#include "base/units.h"
#include "record/internal.h"
#include "record/shorten.h"

/* Past so many in a window, brief threads share their counters: a fork storm must neither fill the
 * memory nor push the history out of the store. */
#define BRIEF_THREADS_MAX 10000
#define BRIEF_RUN_NS (10 * NS_PER_MS)

/* A window with more rows gets no early drains, so that the count maps bound its growth. */
#define EARLY_DRAIN_ROWS_MAX 100000
/* Only a drain shows whose new stacks these are, and which of them need not be kept. */
#define EARLY_DRAIN_STACK_BYTES (4 * MIB)

static void on_stack(void *context, const struct stack_event *event) {
    catalog_add_stack(&((struct recorder *)context)->knowledge.catalog, event);
}

static void on_thread(void *context, const struct thread_event *event, const char *cgroup) {
    catalog_add_thread(&((struct recorder *)context)->knowledge.catalog, event, cgroup);
}

static void on_file(void *context, const struct file_event *event, const char *path) {
    files_announce(((struct recorder *)context)->knowledge.files, event, path);
}

static void on_scan(void *context, const struct scan_event *event) {
    files_expect(((struct recorder *)context)->knowledge.files, &event->task);
}

static void on_sleeper(void *context, const struct sleeper_event *event) {
    struct recorder *recorder = context;
    catalog_hold_stack(&recorder->knowledge.catalog, event->user_stack);
    sleepers_answer(recorder->knowledge.sleepers, event,
                    threads_translate_tid(&recorder->threads, event->tid, event->owner));
}

static void on_thread_exit(void *context, const struct exit_event *event) {
    struct recorder *recorder = context;
    struct thread_totals totals = event->totals;
    if (totals.run_ns < BRIEF_RUN_NS && !threads_have_swept(&recorder->threads, &totals) &&
        ++recorder->open->brief_threads > BRIEF_THREADS_MAX)
        totals.thread = catalog_pool_thread(&recorder->knowledge.catalog, totals.thread);
    threads_note_exit(&recorder->threads, &totals, recorder->open);
}

static void on_code(void *context, const struct code_event *event) {
    struct knowledge *knowledge = &((struct recorder *)context)->knowledge;
    codes_add(&knowledge->codes, &knowledge->builds, event);
}

static void on_process(void *context, const struct process_event *event) {
    processes_announce(((struct recorder *)context)->knowledge.processes, event);
}

static void on_count(void *context, const struct count_key *key, const struct count_value *value) {
    struct recorder *recorder = context;
    struct catalog *catalog = &recorder->knowledge.catalog;
    const struct raw_stack *stack = catalog_stack(catalog, key->stacks.user_stack);
    if (stack)
        files_note_walks(recorder->knowledge.files, stack, value->records);
    if (stack && stack->process && key->kind == COUNT_CPU)
        processes_note_samples(recorder->knowledge.processes, stack, value->records);

    struct tally_row row = {.key = *key, .value = *value};
    bool sampled = key->kind == COUNT_CPU || key->kind == COUNT_FAULTS;
    site_admit(&row.key.stacks, sampled ? SITE_OF_SAMPLE : SITE_OF_WAIT, recorder->shares, catalog);
    site_admit(&row.key.waker, SITE_OF_WAIT, recorder->shares, catalog);
    catalog_note_counted(catalog, row.key.stacks.thread);
    catalog_note_counted(catalog, row.key.waker.thread);
    tally_add(recorder->open, &row);
}

static void on_lost(void *context, enum count_kind kind, uint64_t weight) {
    ((struct recorder *)context)->open->lost[kind] += weight;
}

static bool has_sleep(const struct sweep_row *swept) {
    return swept->kind != COUNT_CPU && swept->registers;
}

struct tally_row intake_row_of_swept(struct recorder *recorder, const struct sweep_row *swept) {
    if (has_sleep(swept))
        sleepers_want(recorder->knowledge.sleepers, swept);
    catalog_hold_stack(&recorder->knowledge.catalog, swept->sampled_user_stack);
    uint64_t began = swept->wait_began ?: (uint64_t)recorder->started_ns;
    return (struct tally_row){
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

void intake_add_wait(struct recorder *recorder, const struct sweep_row *swept,
                     struct tally *tally) {
    struct tally_row row = intake_row_of_swept(recorder, swept), throttled = row;
    throttled.key.kind = COUNT_THROTTLED;
    throttled.value.total = swept->throttled_ns;
    if (throttled.value.total)
        tally_add(tally, &throttled);
    if (row.key.kind == COUNT_THROTTLED)
        row.key.kind = COUNT_RUNQUEUE;
    row.value.total -= swept->throttled_ns;
    if (row.value.total)
        tally_add(tally, &row);
}

static void on_swept(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_note_swept(&recorder->threads, swept, recorder->open);
    catalog_note_counted(&recorder->knowledge.catalog, swept->totals.thread);
    if (swept->waited_ns)
        intake_add_wait(recorder, swept, recorder->open);
    else if (has_sleep(swept) && recorder->threads.sweeps == 0)
        sleepers_want(recorder->knowledge.sleepers, swept);
}

struct capture_sink intake_sink(struct recorder *recorder) {
    return (struct capture_sink){recorder, on_stack,   on_thread,      on_file,
                                 on_scan,  on_sleeper, on_thread_exit, on_count,
                                 on_lost,  on_swept,   on_code,        on_process};
}

void intake_drain(struct recorder *recorder) {
    shares_advance(recorder->shares, clock_ns(CLOCK_MONOTONIC));
    catalog_begin_drain(&recorder->knowledge.catalog);
    recorder->drain_failed = capture_drain(recorder->options.capture, &recorder->sink) < 0;
    catalog_end_drain(&recorder->knowledge.catalog);
}

void intake_read_events(struct recorder *recorder) {
    struct capture *capture = recorder->options.capture;
    capture_read_events(capture, &recorder->sink);
    if (recorder->knowledge.catalog.stack_bytes_added > EARLY_DRAIN_STACK_BYTES ||
        (capture_needs_drain(capture) && recorder->open->rows.count < EARLY_DRAIN_ROWS_MAX))
        intake_drain(recorder);
}
