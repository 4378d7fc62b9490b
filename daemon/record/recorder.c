/* Ends windows on time, and hands them and the snapshots over once their names are known. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/units.h"
#include "record/internal.h"

/* Draining more often than a window ends keeps the count maps small. */
#define DRAIN_INTERVAL_NS (2 * NS_PER_S)

/* How long readiness, a window and a snapshot wait for files being indexed and for sleepers'
 * stacks. */
#define READY_TIMEOUT_NS (10 * NS_PER_S)
#define WINDOW_TIMEOUT_NS (3 * NS_PER_S)
#define SNAPSHOT_TIMEOUT_NS NS_PER_S

/* A greater difference between the clocks means that the wall clock was set, or that the host was
 * suspended. */
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

/* Windows */

static struct raw_window *raw_window_new(const struct recorder *recorder, uint64_t run_id) {
    struct raw_window *raw = NEW(struct raw_window);
    raw->window.run_id = run_id;
    raw->window.sequence = recorder->clock.open;
    raw->window.has_times = true;
    raw->window.frequency_hz = recorder->options.frequency_hz;
    /* Events and goroutines stay among its parts until it proves to have none. */
    raw->window.parts = recorder->options.parts & ~(PART_STALLS | 1U << KIND_LEAK);
    raw->window.recorded_parts = raw->window.parts & ~(PART_EVENTS | 1U << KIND_GOROUTINES);
    raw_window_note_wait_level(raw, 0);
    return raw;
}

/* Windows end on multiples of their length by the wall clock, and are at least half as long. */
static void open_window(struct recorder *recorder, uint64_t run_id, int64_t start_ns,
                        int64_t start_monotonic_ns) {
    int64_t length = recorder->options.window_ns;
    recorder->open = raw_window_new(recorder, run_id);
    recorder->open->window.start_ns = start_ns;
    recorder->open_since_ns = start_monotonic_ns;
    recorder->open_until_ns =
        start_monotonic_ns + length + length / 2 - (start_ns + length / 2) % length;
}

struct instant {
    int64_t monotonic_ns, wall_ns;
};

/* On a whole millisecond, as the times of records are, and the ranges that users see. */
static struct instant instant_now(void) {
    int64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC), wall_ns = clock_ns(CLOCK_REALTIME);
    return (struct instant){monotonic_ns - wall_ns % NS_PER_MS, wall_ns - wall_ns % NS_PER_MS};
}

/* For the open window or a copy of it, after its sweep. */
static void end_raw_window(struct recorder *recorder, struct raw_window *raw, struct instant end) {
    raw->end_monotonic_ns = end.monotonic_ns;
    raw->window.end_ns = end.wall_ns;
    int64_t true_start_ns = end.wall_ns - (end.monotonic_ns - recorder->open_since_ns);
    if (llabs(true_start_ns - raw->window.start_ns) > CLOCK_SLACK_NS)
        raw->window.start_ns = true_start_ns - true_start_ns % NS_PER_MS;
    raw->window.cpus = capture_cpus(recorder->options.capture);
    raw->drained_ns = clock_ns(CLOCK_MONOTONIC);
    runtimes_refresh(recorder->runtimes, end.monotonic_ns);
}

/* Bring the open window up to now: all counts, and each wait in progress. */
static void catch_up(struct recorder *recorder, struct instant now) {
    sink_drain(recorder);
    recorder->open->end_monotonic_ns = now.monotonic_ns;
    threads_begin_sweep(&recorder->threads);
    events_begin_sweep(&recorder->events);
    recorder->sweep_failed =
        capture_sweep(recorder->options.capture, &recorder->sink, SWEEP_CREDIT) < 0;
    threads_end_sweep(&recorder->threads, now.monotonic_ns);
    events_end_sweep(&recorder->events, now.monotonic_ns);
    end_raw_window(recorder, recorder->open, now);
    host_count(&recorder->host, &recorder->open->window);
}

static void close_window(struct recorder *recorder, struct instant end) {
    catch_up(recorder, end);
    struct raw_window *raw = recorder->open;
    events_end_window(&recorder->events, raw);
    goroutines_credit(recorder->goroutines, raw, 0, end.monotonic_ns);
    VECTOR_PUSH(&recorder->closed, raw);
    recorder->clock.open++;
    open_window(recorder, raw->window.run_id, raw->window.end_ns, raw->end_monotonic_ns);
    events_begin_window(&recorder->events, raw, recorder->open);
}

/* The timer is always a little late. Round, so that a window ends at 10.000 s and not at 10.001 s.
 */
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
    VECTOR_FOREACH(sample, &profile->samples)
        status->recorded[sample->kind] += sample->total;
    KIND_FOREACH(kind)
        status->lost[kind] += window->lost[kind];
    for (int end = 0; end < STACK_END_COUNT; end++)
        status->stack_ends[end] += window->stack_ends[end];
}

/* A sweep cannot read the user stacks of the waits that it finds. A child has read them since. */
static void add_sleeper_stacks(struct recorder *recorder, struct raw_window *raw) {
    VECTOR_FOREACH(sample, &raw->samples)
        if (sample->sleep) {
            struct sleep_result result = sleepers_result(recorder->sleepers, sample->sleep);
            sample->key.stacks.user_stack = result.user_stack;
            sample->key.target = result.target;
            sample->owner_tid = result.owner_tid;
        }
}

static void hand_over_leaks(void *context, const struct raw_window *raw) {
    struct recorder *recorder = context;
    recorder->options.window(recorder->options.context,
                             namer_name_snapshot(recorder->namer, raw, NULL));
}

static void hand_over(struct recorder *recorder, struct raw_window *raw) {
    add_sleeper_stacks(recorder, raw);
    VECTOR_FOREACH(sample, &raw->samples)
        if (sample->sleep)
            shorten_to_share(recorder, &sample->key.stacks, STACK_OF_SLEEPER);
    struct profile *profile = namer_name(recorder->namer, raw);
    add_to_status(&recorder->status, profile);
    bool is_last = recorder->stopped && !recorder->closed.count;
    if (recorder->options.parts & PART_STALLS)
        stall_finder_search(recorder->stalls, profile, is_last ? WINDOW_LAST : WINDOW_NEXT);
    recorder->options.window(recorder->options.context, profile);
    if (!recorder_has_leaks(recorder))
        return;
    leaks_note_window(&recorder->leaks, raw);
    if (is_last)
        leaks_collect(&recorder->leaks, recorder->options.capture, hand_over_leaks, recorder);
    else
        leaks_prune(&recorder->leaks, recorder->options.capture);
}

static void finish_oldest_window(struct recorder *recorder) {
    AUTO(raw_window) *raw = recorder->closed.items[0];
    VECTOR_REMOVE(&recorder->closed, 0, 1);
    if (raw->window.sequence >= recorder->first_sequence)
        hand_over(recorder, raw);

    recorder->clock.finished = raw->window.sequence;
    /* A leak is named at the end, however long ago it was allocated. */
    if (recorder_has_leaks(recorder))
        return;
    dictionary_expire(&recorder->dictionary);
    mapped_files_expire(recorder->files);
    sleepers_expire(recorder->sleepers);
    runtimes_expire(recorder->runtimes);
    programs_expire(&recorder->programs);
    containers_expire(&recorder->containers);
    namer_expire(recorder->namer);
}

/* Snapshots */

/* The sequence number of the oldest window that has not been handed over. */
static uint64_t oldest_unfinished(const struct recorder *recorder) {
    return (recorder->closed.count ? recorder->closed.items[0] : recorder->open)->window.sequence;
}

static void finish_snapshot(struct recorder *recorder, enum snapshot snapshot) {
    AUTO(raw_window) *raw = MOVE(recorder->snapshots[snapshot]);
    bool stored = snapshot == SNAPSHOT_WINDOW && raw->window.sequence < oldest_unfinished(recorder);
    add_sleeper_stacks(recorder, raw);
    AUTO(profile) *profile =
        stored ? NULL
               : namer_name_snapshot(recorder->namer, raw,
                                     snapshot == SNAPSHOT_THREADS ? recorder->open : NULL);
    if (profile && raw->wants_stalls)
        stall_finder_search(recorder->stalls, profile, WINDOW_LAST);
    recorder->options.snapshot(recorder->options.context, snapshot, profile);
}

/* Waiting for names and stacks */

/* Whether what was drained at `drained_ns` is to be named now. If not, lowers `next_ns` to when it
 * will be. */
static bool is_due(const struct recorder *recorder, int64_t drained_ns, int64_t timeout_ns,
                   int64_t *next_ns) {
    if (!sleepers_busy(recorder->sleepers) && !errands_busy(recorder->programs.errands) &&
        !errands_busy(recorder->containers.errands) &&
        !mapped_files_pending_since(recorder->files, drained_ns) &&
        !runtimes_pending_since(recorder->runtimes, drained_ns))
        return true;
    if (clock_ns(CLOCK_MONOTONIC) >= drained_ns + timeout_ns)
        return true;
    *next_ns = MIN(*next_ns, drained_ns + timeout_ns);
    return false;
}

/* Read events, start reading sleepers and names, and hand over each window and snapshot that is
 * due. */
static void advance(struct recorder *recorder, bool tables_arrived) {
    sink_read_events(recorder);
    /* A walk may also have stopped for want of a runtime's layout. */
    sleepers_read(recorder->sleepers,
                  tables_arrived || (!mapped_files_pending_since(recorder->files, INT64_MAX) &&
                                     !runtimes_await_layout(recorder->runtimes)));
    errands_start(recorder->programs.errands);
    errands_start(recorder->containers.errands);

    int64_t next_ns = TIMER_NEVER;
    if (!recorder->status.ready &&
        is_due(recorder, recorder->started_ns, READY_TIMEOUT_NS, &next_ns)) {
        recorder->status.ready = true;
        recorder->options.ready(recorder->options.context);
    }
    int64_t timeout_ns = recorder->stopped ? SNAPSHOT_TIMEOUT_NS : WINDOW_TIMEOUT_NS;
    while (recorder->closed.count &&
           is_due(recorder, recorder->closed.items[0]->drained_ns, timeout_ns, &next_ns))
        finish_oldest_window(recorder);
    for (enum snapshot snapshot = 0; snapshot < SNAPSHOT_COUNT; snapshot++) {
        const struct raw_window *raw = recorder->snapshots[snapshot];
        if (!raw ||
            (snapshot == SNAPSHOT_WINDOW && raw->window.sequence > oldest_unfinished(recorder)))
            continue;
        if (is_due(recorder, raw->drained_ns, SNAPSHOT_TIMEOUT_NS, &next_ns))
            finish_snapshot(recorder, snapshot);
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

static void on_walkable(void *context, pid_t pid) {
    sleepers_repeat(((struct recorder *)context)->sleepers, pid);
}

static int on_ring(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                   void *context) {
    sink_read_events(context);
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
    if (clock_ns(CLOCK_MONOTONIC) >= recorder->open_until_ns)
        close_window(recorder, round_to_window_end(recorder, now));
    else
        sink_drain(recorder);
    capture_maintain(recorder->options.capture);
    arm_drain_timer(recorder);
    advance(recorder, false);
}

void recorder_request_snapshot(struct recorder *recorder, enum snapshot snapshot, unsigned parts) {
    struct instant now = instant_now();
    recorder->snapshots[snapshot] = snapshot_take(recorder, snapshot, parts, now.monotonic_ns);
    end_raw_window(recorder, recorder->snapshots[snapshot], now);
    advance(recorder, false);
}

void recorder_begin_anew(struct recorder *recorder) {
    close_window(recorder, instant_now());
    recorder->first_sequence = recorder->clock.open;
    recorder->status.records = 0;
    arm_drain_timer(recorder);
    advance(recorder, false);
}

bool recorder_awaits_files(struct recorder *recorder) {
    sink_read_events(recorder);
    struct mapped_files_status files = mapped_files_status(recorder->files);
    return files.images.pending || files.tables_waiting;
}

void recorder_stop(struct recorder *recorder, void (*stopped)(void *context)) {
    if (recorder->stopped)
        return;
    recorder->stopped = stopped;
    timer_arm(&recorder->drain_timer, TIMER_NEVER);
    close_window(recorder, instant_now());
    advance(recorder, false);
}

static uint32_t on_update_build(void *context, uint32_t old_build, struct image *image) {
    return runtimes_update_build(((struct recorder *)context)->runtimes, old_build, image);
}

static void on_goroutine_stack(void *context, struct thread_stacks *stacks) {
    shorten_to_share(context, stacks, STACK_OF_SLEEPER);
}

static int start_layers(struct recorder *recorder, sd_event *event) {
    struct capture *capture = recorder->options.capture;
    struct cache *cache = recorder->options.cache;
    const struct window_clock *clock = &recorder->clock;
    struct runtimes_options runtimes = {capture, clock, cache, on_progress, on_walkable, recorder};
    struct mapped_files_options files = {
        capture, clock, cache, on_file_settled, on_update_build, builds_symbols(), recorder};
    struct goroutines_options goroutines = {capture, &recorder->dictionary, &recorder->open,
                                            on_goroutine_stack, recorder};
    int r;
    if ((r = runtimes_new(event, &runtimes, &recorder->runtimes)) < 0 ||
        (r = goroutines_new(event, &goroutines, &recorder->goroutines)) < 0 ||
        (r = mapped_files_new(event, &files, &recorder->files)) < 0)
        return r;
    recorder->sleepers = sleepers_new(event, capture, clock, on_progress, recorder);
    recorder->dictionary = (struct dictionary){.capture = capture, .clock = clock};
    programs_start(&recorder->programs, event, clock, on_progress, recorder);
    containers_start(&recorder->containers, event, clock, on_progress, recorder);
    recorder->events = (struct events){&recorder->dictionary, .threads = &recorder->threads};
    recorder->namer = namer_new(&(struct namer_options){
        capture, &recorder->dictionary, recorder->files, recorder->sleepers, recorder->runtimes,
        &recorder->programs, &recorder->containers, recorder->options.targets,
        recorder->options.probes ? recorder->options.probes->probes : NULL});
    return prefetch_start(&recorder->prefetch, event, capture);
}

static int add_event_sources(struct recorder *recorder, sd_event *event) {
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
    recorder->options = *options;
    recorder->sink = sink_new(recorder);
    recorder->shares = shares_new(options->store_bytes, capture_cpus(options->capture));
    recorder->stalls = stall_finder_new();
    uint64_t run_id;
    int r = getrandom(&run_id, sizeof(run_id), 0) < 0 ? -errno : 0;
    if (r < 0 || (r = start_layers(recorder, event)) < 0 ||
        (r = add_event_sources(recorder, event)) < 0)
        return log_errno(r, "cannot start recording");

    /* The first sweep stamps the threads that are asleep, and sets where counters count from. */
    recorder->started_ns = clock_ns(CLOCK_MONOTONIC);
    recorder->events.announced_ns = recorder->started_ns + LASTING_NS;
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
    stall_finder_free(recorder->stalls);
    namer_free(recorder->namer);
    dictionary_clear(&recorder->dictionary);
    programs_clear(&recorder->programs);
    containers_clear(&recorder->containers);
    events_clear(&recorder->events);
    leaks_clear(&recorder->leaks);
    sleepers_free(recorder->sleepers);
    goroutines_free(recorder->goroutines);
    prefetch_clear(&recorder->prefetch);
    mapped_files_free(recorder->files);
    runtimes_free(recorder->runtimes);
    threads_clear(&recorder->threads);
    raw_window_free(recorder->open);
    shares_free(recorder->shares);
    for (enum snapshot snapshot = 0; snapshot < SNAPSHOT_COUNT; snapshot++)
        raw_window_free(recorder->snapshots[snapshot]);
    VECTOR_FOREACH(raw, &recorder->closed)
        raw_window_free(*raw);
    VECTOR_FREE(&recorder->closed);
    free(recorder);
}

struct recorder_status recorder_status(const struct recorder *recorder) {
    struct recorder_status status = recorder->status;
    status.failing = recorder->drain_failed || recorder->sweep_failed;
    status.files = mapped_files_status(recorder->files);
    status.readers_abandoned = sleepers_abandoned(recorder->sleepers);
    status.scan_requests = recorder->prefetch.requests;
    status.over_shares = shares_exceeded(recorder->shares);
    status.goroutines = goroutines_status(recorder->goroutines);
    status.runtimes = runtimes_status(recorder->runtimes);
    return status;
}
