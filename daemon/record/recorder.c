#include "record/recorder.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/units.h"
#include "record/admission.h"
#include "record/host.h"
#include "record/naming.h"
#include "record/threads.h"

/* Draining more often than a window ends keeps the count maps small. */
#define DRAIN_INTERVAL_NS (2 * NS_PER_S)

/* How long each thing waits for files being indexed and for sleepers' stacks. */
#define READY_PATIENCE_NS (10 * NS_PER_S)
#define WINDOW_PATIENCE_NS (3 * NS_PER_S)
#define VIEW_PATIENCE_NS NS_PER_S

/* A greater difference between the clocks means that the wall clock was set, or that the host was
 * suspended. */
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

/* Past so many in a window, brief threads share their counters: a fork storm must neither fill the
 * memory nor push the history out of the store. */
#define BRIEF_THREADS_MAX 10000
#define BRIEF_RUN_NS (10 * NS_PER_MS)

/* A window with more rows gets no early drains, so that the count maps bound its growth. */
#define EARLY_DRAIN_ROWS_MAX 100000
/* Only a drain shows whose new stacks these are, and which of them need not be kept. */
#define EARLY_DRAIN_STACK_BYTES (4 * MIB)

struct recorder {
    struct recorder_options options;
    struct capture_sink sink;
    struct aging aging;
    struct knowledge knowledge;
    struct threads threads;
    struct host_totals host;
    struct recorder_status status;
    bool drain_failed, sweep_failed; /* the last of each */

    struct tally *open;
    int64_t open_since_ns, open_until_ns; /* CLOCK_MONOTONIC, as are all times here */
    VECTOR(struct tally *) closed;        /* oldest first */
    struct shares *shares;
    struct tally *views[VIEW_COUNT];   /* those that are wanted */
    VECTOR(struct sweep_row) reported; /* by a view's sweep */

    int64_t started_ns;
    void (*stopped)(void *context);
    sd_event_source *ring, *drain_timer, *patience_timer;
};

/* What the kernel hands over */

static void on_stack(void *context, const struct stack_event *event) {
    catalog_add_stack(&((struct recorder *)context)->knowledge.catalog, event);
}

static void on_thread(void *context, const struct thread_event *event, const char *cgroup) {
    catalog_add_thread(&((struct recorder *)context)->knowledge.catalog, event, cgroup);
}

static void on_file(void *context, const struct file_event *event, const char *path) {
    files_announce(((struct recorder *)context)->knowledge.files, event, path);
}

static void on_exec(void *context, const struct exec_event *event) {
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
    const struct raw_stack *stack = catalog_stack(catalog, key->site.user_stack);
    if (stack)
        files_note_walks(recorder->knowledge.files, stack, value->records);
    if (stack && stack->process && key->kind == COUNT_CPU)
        processes_note_samples(recorder->knowledge.processes, stack, value->records);

    struct tally_row row = {.key = *key, .value = *value};
    bool sampled = key->kind == COUNT_CPU || key->kind == COUNT_FAULTS;
    site_admit(&row.key.site, sampled ? SITE_OF_SAMPLE : SITE_OF_WAIT, recorder->shares, catalog);
    site_admit(&row.key.waker, SITE_OF_WAIT, recorder->shares, catalog);
    catalog_note_counted(catalog, row.key.site.thread);
    catalog_note_counted(catalog, row.key.waker.thread);
    tally_add(recorder->open, &row);
}

static void on_lost(void *context, enum count_kind kind, uint64_t weight) {
    ((struct recorder *)context)->open->lost[kind] += weight;
}

static bool has_sleep(const struct sweep_row *swept) {
    return swept->kind != COUNT_CPU && swept->registers;
}

/* Where a thread is, and its wait so far. */
static struct tally_row row_of_swept(struct recorder *recorder, const struct sweep_row *swept) {
    if (has_sleep(swept))
        sleepers_want(recorder->knowledge.sleepers, swept);
    catalog_hold_stack(&recorder->knowledge.catalog, swept->sampled_user_stack);
    uint64_t began = swept->wait_began ?: (uint64_t)recorder->started_ns;
    return (struct tally_row){
        .key.site = {swept->totals.thread, swept->sampled_user_stack, swept->kernel_stack},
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

static void on_swept(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_note_swept(&recorder->threads, swept, recorder->open);
    catalog_note_counted(&recorder->knowledge.catalog, swept->totals.thread);
    if (swept->waited_ns) {
        struct tally_row row = row_of_swept(recorder, swept);
        tally_add(recorder->open, &row);
    } else if (has_sleep(swept) && recorder->threads.sweeps == 0) {
        sleepers_want(recorder->knowledge.sleepers, swept);
    }
}

static void on_reported(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_identify(&recorder->threads, swept);
    catalog_note_counted(&recorder->knowledge.catalog, swept->totals.thread);
    VECTOR_PUSH(&recorder->reported, *swept);
}

/* Windows */

static struct tally *tally_begin(const struct recorder *recorder, uint64_t run_id) {
    struct tally *tally = NEW(struct tally);
    tally->window.run_id = run_id;
    tally->window.sequence = recorder->aging.open;
    tally->window.frequency_hz = recorder->options.frequency_hz;
    tally->window.parts = tally->window.recorded_parts =
        PARTS_ALL & ~(recorder->options.faults ? 0 : 1U << KIND_FAULTS);
    tally_note_wait_level(tally, 0);
    return tally;
}

/* Windows end on multiples of their length by the wall clock, and are at least half as long. */
static void open_window(struct recorder *recorder, uint64_t run_id, int64_t start_ns,
                        int64_t start_monotonic_ns) {
    int64_t length = recorder->options.window_ns;
    recorder->open = tally_begin(recorder, run_id);
    recorder->open->window.start_ns = start_ns;
    recorder->open_since_ns = start_monotonic_ns;
    recorder->open_until_ns =
        start_monotonic_ns + length + length / 2 - (start_ns + length / 2) % length;
}

static void drain(struct recorder *recorder) {
    shares_advance(recorder->shares, clock_ns(CLOCK_MONOTONIC));
    catalog_begin_drain(&recorder->knowledge.catalog);
    recorder->drain_failed = capture_drain(recorder->options.capture, &recorder->sink) < 0;
    catalog_end_drain(&recorder->knowledge.catalog);
}

static void read_events(struct recorder *recorder) {
    struct capture *capture = recorder->options.capture;
    capture_read_events(capture, &recorder->sink);
    if (recorder->knowledge.catalog.stack_bytes_added > EARLY_DRAIN_STACK_BYTES ||
        (capture_is_crowded(capture) && recorder->open->rows.count < EARLY_DRAIN_ROWS_MAX))
        drain(recorder);
}

struct instant {
    int64_t monotonic_ns, wall_ns;
};

static struct instant instant_now(void) {
    int64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC);
    return (struct instant){monotonic_ns, clock_ns(CLOCK_REALTIME)};
}

/* For the open window or a copy of it, after its sweep. */
static void end_tally(struct recorder *recorder, struct tally *tally, struct instant end) {
    tally->end_monotonic_ns = end.monotonic_ns;
    tally->window.end_ns = end.wall_ns;
    int64_t true_start_ns = end.wall_ns - (end.monotonic_ns - recorder->open_since_ns);
    if (llabs(true_start_ns - tally->window.start_ns) > CLOCK_SLACK_NS)
        tally->window.start_ns = true_start_ns;
    tally->window.cpus = capture_cpus(recorder->options.capture);
    tally->drained_ns = clock_ns(CLOCK_MONOTONIC);
    processes_refresh(recorder->knowledge.processes, end.monotonic_ns);
}

/* Bring the open window up to now: all counts, and each wait in progress. */
static void catch_up(struct recorder *recorder, struct instant now) {
    drain(recorder);
    threads_begin_sweep(&recorder->threads);
    recorder->sweep_failed =
        capture_sweep(recorder->options.capture, &recorder->sink, SWEEP_CREDIT) < 0;
    threads_end_sweep(&recorder->threads, now.monotonic_ns);
    end_tally(recorder, recorder->open, now);
    host_count(&recorder->host, recorder->open->window.host);
}

static void close_window(struct recorder *recorder, struct instant end) {
    catch_up(recorder, end);
    struct tally *tally = recorder->open;
    VECTOR_PUSH(&recorder->closed, tally);
    recorder->aging.open++;
    open_window(recorder, tally->window.run_id, tally->window.end_ns, tally->end_monotonic_ns);
}

/* The timer is always a little late, which is no reason to end a window at 10.001 s. */
static struct instant round_to_window_end(const struct recorder *recorder, struct instant now) {
    int64_t length = recorder->options.window_ns;
    int64_t late_ns = (now.wall_ns + length / 2) % length - length / 2;
    if (llabs(late_ns) > MIN(CLOCK_SLACK_NS, length / 100))
        return now;
    return (struct instant){now.monotonic_ns - late_ns, now.wall_ns - late_ns};
}

static void add_to_status(struct recorder_status *status, const struct profile *profile) {
    const struct window *window = profile->windows.items;
    status->threshold_us = window->threshold_us;
    VECTOR_FOREACH(sample, &profile->samples) {
        status->recorded[sample->kind] += sample->total;
    }
    for (int kind = 0; kind < KIND_COUNT; kind++)
        status->lost[kind] += window->lost[kind];
    for (int end = 0; end < STACK_END_COUNT; end++)
        status->stack_ends[end] += window->stack_ends[end];
}

static void finish_oldest_window(struct recorder *recorder) {
    struct knowledge *knowledge = &recorder->knowledge;
    AUTO(tally) *tally = recorder->closed.items[0];
    memmove(recorder->closed.items, recorder->closed.items + 1,
            --recorder->closed.count * sizeof(*recorder->closed.items));
    VECTOR_FOREACH(row, &tally->rows) {
        if (!row->sleep)
            continue;
        row->key.site.user_stack = sleepers_result(knowledge->sleepers, row->sleep).user_stack;
        site_admit(&row->key.site, SITE_OF_SLEEPER, recorder->shares, &knowledge->catalog);
    }
    struct profile *profile = tally_name(tally, knowledge);
    add_to_status(&recorder->status, profile);
    recorder->options.window(recorder->options.context, profile);

    recorder->aging.finished = tally->window.sequence;
    catalog_forget_old(&knowledge->catalog);
    files_expire(knowledge->files);
    sleepers_expire(knowledge->sleepers);
    codes_expire(&knowledge->codes);
    processes_expire(knowledge->processes);
    kernel_symbols_expire(&knowledge->kernel);
}

/* Views. A query changes nothing that is stored: its sweep takes no time from the waits, its rows
 * go into a tally of its own, and it hurries no window. */

static struct tally *view_open_window(struct recorder *recorder) {
    struct tally *tally = tally_copy(recorder->open);
    VECTOR_FOREACH(swept, &recorder->reported) {
        threads_count_swept(&recorder->threads, swept, tally);
        if (swept->waited_ns) {
            struct tally_row row = row_of_swept(recorder, swept);
            tally_add(tally, &row);
        }
    }
    struct host_totals host = recorder->host;
    host_count(&host, tally->window.host);
    return tally;
}

static struct tally *view_threads(struct recorder *recorder) {
    struct tally *tally = NEW(struct tally);
    tally->window = recorder->open->window;
    VECTOR_FOREACH(swept, &recorder->reported) {
        struct tally_row row = row_of_swept(recorder, swept);
        row.value.total = MAX(row.value.longest_ns, NS_PER_US);
        row.value.events = EVENT_UNIT;
        tally_add(tally, &row);
    }
    return tally;
}

static struct tally *take_view(struct recorder *recorder, enum recorder_view view) {
    struct instant now = instant_now();
    drain(recorder);
    struct capture_sink sink = recorder->sink;
    sink.swept = on_reported;
    recorder->sweep_failed =
        capture_sweep(recorder->options.capture, &sink,
                      view == VIEW_THREADS ? SWEEP_REPORT_ALL : SWEEP_REPORT) < 0;
    struct tally *tally =
        view == VIEW_THREADS ? view_threads(recorder) : view_open_window(recorder);
    VECTOR_FREE(&recorder->reported);
    end_tally(recorder, tally, now);
    return tally;
}

/* The sequence number of the oldest window that has not been handed over. */
static uint64_t oldest_unfinished(const struct recorder *recorder) {
    return (recorder->closed.count ? recorder->closed.items[0] : recorder->open)->window.sequence;
}

static void finish_view(struct recorder *recorder, enum recorder_view view) {
    AUTO(tally) *tally = MOVE(recorder->views[view]);
    bool stored = view == VIEW_OPEN_WINDOW && tally->window.sequence < oldest_unfinished(recorder);
    AUTO(profile) *profile = stored ? NULL : tally_name(tally, &recorder->knowledge);
    recorder->options.view(recorder->options.context, view, profile);
}

/* Waiting for names and stacks */

/* Whether what was drained at `drained_ns` is to be named now. If not, lowers `next_ns` to when it
 * will be. */
static bool is_due(const struct recorder *recorder, int64_t drained_ns, int64_t patience_ns,
                   int64_t *next_ns) {
    if (!sleepers_busy(recorder->knowledge.sleepers) &&
        !files_pending_since(recorder->knowledge.files, drained_ns) &&
        !processes_pending_since(recorder->knowledge.processes, drained_ns))
        return true;
    if (clock_ns(CLOCK_MONOTONIC) >= drained_ns + patience_ns)
        return true;
    *next_ns = MIN(*next_ns, drained_ns + patience_ns);
    return false;
}

static void arm(sd_event_source *timer, int64_t time_ns) {
    sd_event_source_set_time(timer, time_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* Do whatever has become possible. */
static void advance(struct recorder *recorder, bool tables_arrived) {
    read_events(recorder);
    sleepers_read(recorder->knowledge.sleepers,
                  tables_arrived || !files_pending_since(recorder->knowledge.files, INT64_MAX));

    int64_t next_ns = INT64_MAX;
    if (!recorder->status.ready &&
        is_due(recorder, recorder->started_ns, READY_PATIENCE_NS, &next_ns)) {
        recorder->status.ready = true;
        recorder->options.ready(recorder->options.context);
    }
    int64_t patience_ns = recorder->stopped ? VIEW_PATIENCE_NS : WINDOW_PATIENCE_NS;
    while (recorder->closed.count &&
           is_due(recorder, recorder->closed.items[0]->drained_ns, patience_ns, &next_ns))
        finish_oldest_window(recorder);
    for (enum recorder_view view = 0; view < VIEW_COUNT; view++) {
        const struct tally *tally = recorder->views[view];
        if (!tally ||
            (view == VIEW_OPEN_WINDOW && tally->window.sequence > oldest_unfinished(recorder)))
            continue;
        if (is_due(recorder, tally->drained_ns, VIEW_PATIENCE_NS, &next_ns))
            finish_view(recorder, view);
    }
    arm(recorder->patience_timer, next_ns);
    if (recorder->stopped && !recorder->closed.count)
        recorder->stopped(recorder->options.context);
}

static void on_file_settled(void *context) {
    advance(context, true);
}

static void on_child_done(void *context) {
    advance(context, false);
}

static int on_patience_timer(__attribute__((unused)) sd_event_source *source,
                             __attribute__((unused)) uint64_t time_us, void *context) {
    advance(context, false);
    return 0;
}

static int on_ring(__attribute__((unused)) sd_event_source *source, __attribute__((unused)) int fd,
                   __attribute__((unused)) uint32_t events, void *context) {
    read_events(context);
    return 0;
}

static void arm_drain_timer(struct recorder *recorder) {
    int64_t next_ns = clock_ns(CLOCK_MONOTONIC) + DRAIN_INTERVAL_NS;
    bool ends_window = next_ns + DRAIN_INTERVAL_NS / 4 > recorder->open_until_ns;
    arm(recorder->drain_timer, ends_window ? recorder->open_until_ns : next_ns);
}

static int on_drain_timer(__attribute__((unused)) sd_event_source *source, uint64_t due_us,
                          void *context) {
    struct recorder *recorder = context;
    interruptions_check(&recorder->status.interruptions, (int64_t)due_us * NS_PER_US);
    struct instant now = instant_now();
    if (now.monotonic_ns >= recorder->open_until_ns)
        close_window(recorder, round_to_window_end(recorder, now));
    else
        drain(recorder);
    capture_maintain(recorder->options.capture);
    arm_drain_timer(recorder);
    advance(recorder, false);
    return 0;
}

void recorder_request_view(struct recorder *recorder, enum recorder_view view) {
    recorder->views[view] = take_view(recorder, view);
    advance(recorder, false);
}

void recorder_stop(struct recorder *recorder, void (*stopped)(void *context)) {
    if (recorder->stopped)
        return;
    recorder->stopped = stopped;
    sd_event_source_set_enabled(recorder->drain_timer, SD_EVENT_OFF);
    close_window(recorder, instant_now());
    advance(recorder, false);
}

static const char *describe_kernel_address(void *capture, uint64_t address) {
    return capture_name_address(capture, address);
}

static int add_sources(struct recorder *recorder, sd_event *event) {
    const uint64_t accuracy_us = 1000;
    int r = sd_event_add_io(event, &recorder->ring, capture_event_fd(recorder->options.capture),
                            EPOLLIN | EPOLLET, on_ring, recorder);
    if (r >= 0)
        r = sd_event_add_time(event, &recorder->drain_timer, CLOCK_MONOTONIC, UINT64_MAX,
                              accuracy_us, on_drain_timer, recorder);
    if (r >= 0)
        r = sd_event_source_set_priority(recorder->drain_timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = sd_event_add_time(event, &recorder->patience_timer, CLOCK_MONOTONIC, 0, accuracy_us,
                              on_patience_timer, recorder);
    return r;
}

int recorder_start(sd_event *event, const struct recorder_options *options, struct recorder **ret) {
    AUTO(recorder) *recorder = NEW(struct recorder);
    struct capture *capture = options->capture;
    recorder->options = *options;
    recorder->sink =
        (struct capture_sink){recorder,       on_stack, on_thread, on_file,  on_exec, on_sleeper,
                              on_thread_exit, on_count, on_lost,   on_swept, on_code, on_process};
    struct knowledge *knowledge = &recorder->knowledge;
    recorder->shares = shares_new(options->store_bytes, capture_cpus(capture));
    knowledge->catalog = (struct catalog){.capture = capture, .aging = &recorder->aging};
    knowledge->kernel =
        (struct kernel_symbols){.describe = describe_kernel_address, .context = capture};
    knowledge->sleepers = sleepers_new(event, capture, &recorder->aging, on_child_done, recorder);
    struct files_options files = {capture,         &recorder->aging, options->cache,
                                  on_file_settled, recorder,         &knowledge->builds};
    knowledge->codes = (struct codes){.capture = capture, .aging = &recorder->aging};
    struct processes_options processes = {capture,        &recorder->aging, &knowledge->builds,
                                          options->cache, on_child_done,    recorder};
    uint64_t run_id;
    int r = getrandom(&run_id, sizeof(run_id), 0) < 0 ? -errno : 0;
    if (r < 0 || (r = files_new(event, &files, &knowledge->files)) < 0 ||
        (r = processes_new(event, &processes, &knowledge->processes)) < 0 ||
        (r = add_sources(recorder, event)) < 0)
        return log_errno(r, "cannot start recording");

    /* The first sweep stamps the threads that are asleep, and sets where counters count from. */
    recorder->started_ns = clock_ns(CLOCK_MONOTONIC);
    recorder->status.interruptions = interruptions_begin();
    open_window(recorder, run_id, clock_ns(CLOCK_REALTIME), recorder->started_ns);
    catch_up(recorder, instant_now());
    recorder->status.since_ns = clock_ns(CLOCK_MONOTONIC);
    memset(recorder->open->window.host, 0, sizeof(recorder->open->window.host));
    recorder->status.threshold_us = recorder->open->window.threshold_us;
    arm_drain_timer(recorder);
    *ret = MOVE(recorder);
    return 0;
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    sd_event_source_disable_unref(recorder->ring);
    sd_event_source_disable_unref(recorder->drain_timer);
    sd_event_source_disable_unref(recorder->patience_timer);
    sleepers_free(recorder->knowledge.sleepers);
    files_free(recorder->knowledge.files);
    processes_free(recorder->knowledge.processes);
    codes_clear(&recorder->knowledge.codes);
    builds_clear(&recorder->knowledge.builds);
    catalog_clear(&recorder->knowledge.catalog);
    kernel_symbols_clear(&recorder->knowledge.kernel);
    users_clear(&recorder->knowledge.users);
    threads_clear(&recorder->threads);
    tally_free(recorder->open);
    shares_free(recorder->shares);
    for (enum recorder_view view = 0; view < VIEW_COUNT; view++)
        tally_free(recorder->views[view]);
    VECTOR_FOREACH(tally, &recorder->closed) {
        tally_free(*tally);
    }
    VECTOR_FREE(&recorder->closed);
    free(recorder);
}

struct recorder_status recorder_status(const struct recorder *recorder) {
    struct recorder_status status = recorder->status;
    status.failing = recorder->drain_failed || recorder->sweep_failed;
    status.files = files_status(recorder->knowledge.files);
    status.readers_abandoned = sleepers_abandoned(recorder->knowledge.sleepers);
    status.builds = &recorder->knowledge.builds;
    status.codes = &recorder->knowledge.codes;
    status.over_shares = shares_exceeded(recorder->shares);
    status.processes = processes_status(recorder->knowledge.processes);
    return status;
}
