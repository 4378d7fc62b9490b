/* Ends windows on time, and hands them and the views over once their names are known. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/units.h"
#include "record/internal.h"
#include "record/shorten.h"

/* Draining more often than a window ends keeps the count maps small. */
#define DRAIN_INTERVAL_NS (2 * NS_PER_S)

/* How long each thing waits for files being indexed and for sleepers' stacks. */
#define READY_PATIENCE_NS (10 * NS_PER_S)
#define WINDOW_PATIENCE_NS (3 * NS_PER_S)
#define VIEW_PATIENCE_NS NS_PER_S

/* A greater difference between the clocks means that the wall clock was set, or that the host was
 * suspended. */
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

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
    intake_drain(recorder);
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
    KIND_FOREACH(kind)
        status->lost[kind] += window->lost[kind];
    for (int end = 0; end < STACK_END_COUNT; end++)
        status->stack_ends[end] += window->stack_ends[end];
}

static void finish_oldest_window(struct recorder *recorder) {
    struct knowledge *knowledge = &recorder->knowledge;
    AUTO(tally) *tally = recorder->closed.items[0];
    VECTOR_REMOVE(&recorder->closed, 0, 1);
    VECTOR_FOREACH(row, &tally->rows) {
        if (!row->sleep)
            continue;
        row->key.stacks.user_stack = sleepers_result(knowledge->sleepers, row->sleep).user_stack;
        site_admit(&row->key.stacks, SITE_OF_SLEEPER, recorder->shares, &knowledge->catalog);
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

/* Views */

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

/* Do whatever has become possible. */
static void advance(struct recorder *recorder, bool tables_arrived) {
    intake_read_events(recorder);
    sleepers_read(recorder->knowledge.sleepers,
                  tables_arrived || !files_pending_since(recorder->knowledge.files, INT64_MAX));

    int64_t next_ns = TIMER_NEVER;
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
    timer_arm(&recorder->naming_timer, next_ns);
    if (recorder->stopped && !recorder->closed.count)
        recorder->stopped(recorder->options.context);
}

static void on_file_settled(void *context) {
    advance(context, true);
}

static void on_progress(void *context) {
    advance(context, false);
}

static int on_ring(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                   void *context) {
    intake_read_events(context);
    return 0;
}

static void arm_drain_timer(struct recorder *recorder) {
    int64_t next_ns = clock_ns(CLOCK_MONOTONIC) + DRAIN_INTERVAL_NS;
    bool ends_window = next_ns + DRAIN_INTERVAL_NS / 4 > recorder->open_until_ns;
    timer_arm(&recorder->drain_timer, ends_window ? recorder->open_until_ns : next_ns);
}

static void on_drain_timer(void *context) {
    struct recorder *recorder = context;
    interruptions_check(&recorder->status.interruptions, recorder->drain_timer.due_ns);
    struct instant now = instant_now();
    if (now.monotonic_ns >= recorder->open_until_ns)
        close_window(recorder, round_to_window_end(recorder, now));
    else
        intake_drain(recorder);
    capture_maintain(recorder->options.capture);
    arm_drain_timer(recorder);
    advance(recorder, false);
}

void recorder_request_view(struct recorder *recorder, enum recorder_view view) {
    struct instant now = instant_now();
    recorder->views[view] = view_take(recorder, view);
    end_tally(recorder, recorder->views[view], now);
    advance(recorder, false);
}

void recorder_stop(struct recorder *recorder, void (*stopped)(void *context)) {
    if (recorder->stopped)
        return;
    recorder->stopped = stopped;
    timer_arm(&recorder->drain_timer, TIMER_NEVER);
    close_window(recorder, instant_now());
    advance(recorder, false);
}

static const char *describe_kernel_address(void *capture, uint64_t address) {
    return capture_name_address(capture, address);
}

static int add_sources(struct recorder *recorder, sd_event *event) {

    int r = sd_event_add_io(event, &recorder->ring, capture_event_fd(recorder->options.capture),
                            EPOLLIN | EPOLLET, on_ring, recorder);
    if (r >= 0)
        r = timer_add(&recorder->drain_timer, event, NS_PER_MS, SD_EVENT_PRIORITY_IMPORTANT,
                      on_drain_timer, recorder);
    if (r >= 0)
        r = timer_add(&recorder->naming_timer, event, NS_PER_MS, SD_EVENT_PRIORITY_NORMAL,
                      on_progress, recorder);
    return r;
}

int recorder_start(sd_event *event, const struct recorder_options *options, struct recorder **ret) {
    AUTO(recorder) *recorder = NEW(struct recorder);
    struct capture *capture = options->capture;
    recorder->options = *options;
    recorder->sink = intake_sink(recorder);
    struct knowledge *knowledge = &recorder->knowledge;
    recorder->shares = shares_new(options->store_bytes, capture_cpus(capture));
    knowledge->catalog = (struct catalog){.capture = capture, .aging = &recorder->aging};
    knowledge->kernel =
        (struct kernel_symbols){.describe = describe_kernel_address, .context = capture};
    knowledge->sleepers = sleepers_new(event, capture, &recorder->aging, on_progress, recorder);
    struct files_options files = {capture,         &recorder->aging, options->cache,
                                  on_file_settled, recorder,         &knowledge->builds};
    knowledge->codes = (struct codes){.capture = capture, .aging = &recorder->aging};
    struct processes_options processes = {capture,        &recorder->aging, &knowledge->builds,
                                          options->cache, on_progress,      recorder};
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
    timer_arm(&recorder->naming_timer, 0);
    *ret = MOVE(recorder);
    return 0;
}

void recorder_free(struct recorder *recorder) {
    if (!recorder)
        return;
    sd_event_source_disable_unref(recorder->ring);
    timer_remove(&recorder->drain_timer);
    timer_remove(&recorder->naming_timer);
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
