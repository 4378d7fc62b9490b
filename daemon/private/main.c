/* lookback-recorder: the private daemon of `lookback record`. It joins a capture with probes, the
 * recorder and a store of its own, and has its client in place of a socket. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "check.h"
#include "format/recorded.h"
#include "format/recorded_folder.h"
#include "private/processes.h"
#include "privileges.h"
#include "probes/events.h"
#include "protocol/record.h"

#define PROGRESS_NS (NS_PER_S / 4)
/* No more than this is written; it also sets the processes' shares. */
#define STORE_BYTES (16 * GIB)
#define STORE_MEMORY_BYTES (256 * MIB)
/* Nothing can be written below it, so indexes stay in memory. */
#define NO_CACHE "/dev/null"

struct daemon {
    struct record_request request;
    struct config config;
    struct event_choice events;
    struct siphash_key secret;
    sd_event *event;
    struct capture *capture;
    struct store *store;
    struct cache *cache;
    struct recorder *recorder;
    struct processes processes;
    struct timer progress;
    struct record_report report;
    bool has_begun, is_stopping;
};

static void daemon_clear(struct daemon *daemon) {
    timer_remove(&daemon->progress);
    uprobes_free(daemon->processes.uprobes);
    processes_clear(&daemon->processes);
    recorder_free(daemon->recorder);
    store_free(daemon->store);
    cache_free(daemon->cache);
    capture_free(daemon->capture);
    sd_event_unref(daemon->event);
    event_choice_clear(&daemon->events);
    config_clear(&daemon->config);
}

/* The client */

/* A client that is stopped must not hold up the recording, and needs no old progress. */
static void report(struct daemon *daemon, int type, pid_t pid) {
    const struct probe_controls *controls = capture_probe_controls(daemon->capture);
    struct record_report *packet = &daemon->report;
    packet->type = type;
    packet->pid = pid;
    packet->stacks = recorder_status(daemon->recorder).records;
    packet->has_calls_without_stack = controls->has_calls_without_stack;
    packet->samples = controls->samples;
    packet->probed_samples = controls->probed_samples;
    send(STDIN_FILENO, packet, sizeof(*packet),
         MSG_NOSIGNAL | (type == REPORT_PROGRESS ? MSG_DONTWAIT : 0));
}

static bool client_is_gone(void) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0;
}

static void on_progress(void *context) {
    struct daemon *daemon = context;
    report(daemon, REPORT_PROGRESS, 0);
    timer_arm(&daemon->progress, clock_ns(CLOCK_MONOTONIC) + PROGRESS_NS);
}

static void on_stopped(void *context) {
    sd_event_exit(((struct daemon *)context)->event, 0);
}

static void stop(struct daemon *daemon) {
    if (daemon->is_stopping)
        return;
    daemon->is_stopping = true;
    capture_probe_controls(daemon->capture)->is_counting = false;
    processes_stop(&daemon->processes);
    if (daemon->has_begun)
        recorder_stop(daemon->recorder, on_stopped);
    else
        sd_event_exit(daemon->event, -ECANCELED);
}

static int on_order(sd_event_source *source, int fd, UNUSED uint32_t events, void *context) {
    struct daemon *daemon = context;
    struct record_order order;
    bool is_whole = recv(fd, &order, sizeof(order), 0) == sizeof(order);
    if (is_whole && order.type == ORDER_HOLD) {
        processes_await(&daemon->processes, order.pid);
        return 0;
    }
    stop(daemon);
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int on_signal(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
                     void *context) {
    stop(context);
    return 0;
}

/* The recording */

static void begin(struct daemon *daemon) {
    struct uprobes *uprobes = daemon->processes.uprobes;
    struct uprobes_status status = uprobes ? uprobes_status(uprobes) : (struct uprobes_status){0};
    if (daemon->events.options.allocations && daemon->processes.known.count &&
        !status.found_allocator)
        status.error = log_refusal(-ENOENT, "none of these processes has a malloc() with a symbol, "
                                            "so none can be probed; -e mmap shows their growth");
    int error =
        status.error ?: recorded_kinds_add(daemon->request.directory, &daemon->events.names);
    if (error && !status.error)
        log_errno(error, "cannot write to %s", daemon->request.directory);
    if (error) {
        sd_event_exit(daemon->event, error);
        return;
    }
    recorder_begin_anew(daemon->recorder);
    capture_probe_controls(daemon->capture)->is_counting = daemon->has_begun = true;
    daemon->report.has_uprobes = uprobes;
    report(daemon, REPORT_BEGAN, 0);
    timer_arm(&daemon->progress, clock_ns(CLOCK_MONOTONIC) + PROGRESS_NS);
}

static void on_process_ready(void *context, pid_t pid) {
    if (pid)
        report(context, REPORT_RELEASE, pid);
    else
        begin(context);
}

static void on_ready(void *context) {
    processes_await(&((struct daemon *)context)->processes, 0);
}

static void on_process_found(void *context, pid_t pid, const struct task_handle *task) {
    processes_note_found(&((struct daemon *)context)->processes, pid, task);
}

static void on_new_code(void *context, const struct new_code_event *event) {
    processes_note_code(&((struct daemon *)context)->processes, event);
}

static void on_process_ended(void *context, pid_t pid) {
    processes_note_end(&((struct daemon *)context)->processes, pid);
}

static void add_to_totals(struct daemon *daemon, const struct profile *window) {
    const string_list *names = &daemon->events.names;
    VECTOR_FOREACH(sample, &window->samples) {
        uint32_t probe = sample_labels(window, sample)->probe;
        const char *name = probe ? profile_string(window, probe) : part_name(sample->kind);
        for (size_t i = 0; i < names->count; i++)
            daemon->report.totals[i] += strcmp(names->items[i], name) == 0 ? sample->total : 0;
    }
    VECTOR_FOREACH(counters, &window->counters) {
        daemon->report.user_us += counters->values[THREAD_USER_US];
        daemon->report.system_us += counters->values[THREAD_SYSTEM_US];
    }
}

static void on_window(void *context, struct profile *window) {
    struct daemon *daemon = context;
    add_to_totals(daemon, window);
    store_add_window(daemon->store, window);
    /* The windows of leaks come all at once, and the store would drop those that had to wait. */
    if (daemon->is_stopping)
        store_flush(daemon->store);
}

static void warn_of_gaps(const struct daemon *daemon) {
    const struct probe_options *options = &daemon->events.options;
    const struct processes *processes = &daemon->processes;
    uint64_t unheld = capture_probe_controls(daemon->capture)->unheld_bytes;
    if (options->allocations && !uprobes_status(processes->uprobes).found_allocator)
        log_warning("no process had a malloc() with a symbol; -e mmap shows their growth");
    if (processes->probed_late)
        log_warning("%zu new processes ran for some milliseconds before they were probed, so their "
                    "first calls are missing",
                    (size_t)processes->probed_late);
    if (unheld)
        log_warning("the kernel had no memory to follow some blocks: up to %s of leaks are missing",
                    size_text(unheld).text);
    uint64_t missed = capture_missed_calls(daemon->capture);
    if (missed)
        log_warning("the kernel left out %zu calls, which came while a BPF program was running",
                    (size_t)missed);
}

static int finish(struct daemon *daemon) {
    int error = store_flush(daemon->store);
    struct store_status store = store_status(daemon->store);
    if (error < 0)
        return log_errno(error, "cannot write to %s", daemon->request.directory);
    if (store.windows_dropped || store.files_expired)
        log_warning("some of the recording is missing, for want of room in %s",
                    daemon->request.directory);
    warn_of_gaps(daemon);
    report(daemon, REPORT_ENDED, 0);
    return daemon->processes.uprobes ? uprobes_status(daemon->processes.uprobes).error : 0;
}

/* Starting */

static bool is_of_host(const struct record_request *request) {
    return !request->of_command && !request->pid_count && !*request->cgroup;
}

static int choose_events(struct daemon *daemon) {
    static const char *const usual[] = {"cpu", "offcpu", "faults"};
    const struct record_request *request = &daemon->request;
    struct utsname names;
    uname(&names);
    struct kernel_version kernel = kernel_version_parse(names.release, names.version);
    daemon->events = (struct event_choice){
        .options = {.pids = request->pids,
                    .pid_count = request->pid_count,
                    .launcher = request->of_command ? getppid() : 0,
                    .cpus = record_has_cpus(request) ? request->cpus : NULL,
                    .cpus_size = sizeof(request->cpus),
                    .returns_are_filtered = kernel_version_filters_returns(kernel),
                    .is_preemptible = kernel_version_preempts_tracepoints(kernel)},
        .parts = PART_COUNTERS | PART_EVENTS,
    };
    int r = 0;
    for (size_t i = 0; i < (request->event_count ?: LENGTH(usual)) && !r; i++)
        r = event_choice_add(&daemon->events, request->event_count ? request->events[i] : usual[i]);
    return r == -EINVAL ? -EBADRQC : r;
}

static int check_returns(const struct daemon *daemon) {
    const struct probe_options *options = &daemon->events.options;
    if (options->allocations && options->returns_are_filtered && is_of_host(&daemon->request))
        return log_refusal(-EPERM,
                           "-a takes in processes with seccomp filters, and " RETURNS_ARE_FILTERED);
    return 0;
}

/* The service's defaults, whatever its file says. */
static int configure(struct daemon *daemon) {
    const struct record_request *request = &daemon->request;
    struct config *config = &daemon->config;
    config_set_defaults(config);
    free(config->state_dir);
    free(MOVE(config->socket));
    config->state_dir = xstrdup(request->directory);
    config->cgroup = *request->cgroup ? xstrdup(request->cgroup) : NULL;
    config->frequency_hz = request->frequency_hz;
    config->faults = daemon->events.parts & 1U << KIND_FAULTS;
    return check_host(config);
}

static int start_loop(struct daemon *daemon) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int r = sd_event_new(&daemon->event);
    if (r >= 0)
        r = event_add_stop_signals(daemon->event, on_signal, daemon);
    if (r >= 0)
        r = sd_event_add_io(daemon->event, NULL, STDIN_FILENO, EPOLLIN, on_order, daemon);
    if (r >= 0)
        r = timer_add(&daemon->progress, daemon->event, NS_PER_MS, SD_EVENT_PRIORITY_NORMAL,
                      on_progress, daemon);
    return r < 0 ? log_errno(r, "cannot make the event loop") : 0;
}

static int start_capture(struct daemon *daemon) {
    int r = cache_files_read_secret(NO_CACHE, &daemon->secret);
    if (r < 0)
        return log_errno(r, "cannot get random numbers");
    struct capture_options options = config_capture_options(&daemon->config);
    options.file_key_secret = daemon->secret;
    options.probes = &daemon->events.options;
    /* Some kernels demand the first for a uprobe. The second is for capture_drain(). */
    uint64_t kept = (uint64_t)probe_options_have_uprobes(options.probes) << CAP_SYS_ADMIN |
                    (uint64_t)probe_options_have_events(options.probes) << CAP_SYS_NICE;
    return capture_start(&options, &daemon->capture) ?: privileges_drop(kept);
}

static int start_store(struct daemon *daemon) {
    struct store_options options = store_default_options(capture_cpus(daemon->capture));
    options.retain_ns = options.recent_ns = 3650 * NS_PER_DAY;
    options.max_bytes = STORE_BYTES;
    options.memory_bytes = STORE_MEMORY_BYTES;
    options.group = (gid_t)-1;
    return store_open(daemon->request.directory, &options, &daemon->store);
}

static int start_recorder(struct daemon *daemon) {
    const struct probe_options *probes = &daemon->events.options;
    struct processes *processes = &daemon->processes;
    *processes = (struct processes){
        .capture = daemon->capture,
        .of_host = is_of_host(&daemon->request),
        .ready = on_process_ready,
        .context = daemon,
    };
    int r = cache_new(daemon->event, NO_CACHE, 0, &daemon->secret, &daemon->cache)
                ?: processes_start(processes, daemon->event);
    if (r >= 0 && probe_options_have_uprobes(probes))
        r = uprobes_new(daemon->event, daemon->capture, probes, processes->of_host,
                        &processes->uprobes);
    if (r < 0)
        return log_errno(r, "cannot start recording");
    struct recorder_options options = {
        .capture = daemon->capture,
        .frequency_hz = daemon->config.frequency_hz,
        .parts = daemon->events.parts,
        .targets = true,
        .probes = probes,
        .window_ns = daemon->config.window_ns,
        .cache = daemon->cache,
        .store_bytes = STORE_BYTES,
        .context = daemon,
        .ready = on_ready,
        .window = on_window,
        .process_found = on_process_found,
        .new_code = on_new_code,
        .process_ended = on_process_ended,
    };
    r = recorder_start(daemon->event, &options, &daemon->recorder);
    processes->recorder = daemon->recorder;
    return r;
}

static int run(struct daemon *daemon) {
    const struct record_request *request = &daemon->request;
    if (request->lists) {
        signal(SIGPIPE, SIG_DFL);
        int r = events_list(request->pattern, request->pids[0]);
        return r == -EINVAL ? -EBADRQC : r;
    }
    int r;
    if ((r = choose_events(daemon)) < 0 || (r = check_returns(daemon)) < 0 ||
        (r = configure(daemon)) < 0 || (r = start_loop(daemon)) < 0 ||
        (r = start_capture(daemon)) < 0 || (r = start_store(daemon)) < 0 ||
        (r = start_recorder(daemon)) < 0)
        return r;
    return sd_event_loop(daemon->event) ?: finish(daemon);
}

int main(void) {
    static struct daemon daemon;
    if (recv(STDIN_FILENO, &daemon.request, sizeof(daemon.request), 0) != sizeof(daemon.request)) {
        log_error("this program is run by \"lookback record\", and is of no use by itself");
        return RECORD_EXIT_USAGE;
    }
    struct recorded_folder folder = {daemon.request.directory,
                                     open(daemon.request.directory, O_DIRECTORY | O_CLOEXEC),
                                     daemon.request.made_directory};
    int r = run(&daemon);
    daemon_clear(&daemon);
    if (daemon.has_begun && client_is_gone())
        recorded_folder_keep(&folder);
    return r == -EBADRQC ? RECORD_EXIT_USAGE : r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
