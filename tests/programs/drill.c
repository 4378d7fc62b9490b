/* drill ROLE NAME [ARGUMENT...]: one process of the drills that tests/support/drills.py runs.
 *
 * A role serves short requests until it is killed. A line "FUNCTION MILLISECONDS" on its input has
 * it cause a fault in that function. The output is the truth, with times by the wall clock:
 *
 *     ready|stall|fault PID TID PROCESS THREAD START_NS LENGTH_NS QUEUED_NS
 *
 * A thread logs `stall` when its own requests were late, whatever the cause, and `fault` when it
 * has caused one. QUEUED_NS is the part of that time that it spent waiting for a CPU. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/random.h"
#include "workload.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PAGE_BYTES 4096
#define NAME_BYTES 16
#define HOGS_MAX 64
#define REQUEST_NS (NS_PER_MS / 20)
/* What a culprit does before and after its fault is too short to be a stall. */
#define INNOCENT_NS (35 * NS_PER_MS)
/* A request is late by this much at least, and late requests less far apart are one stall. */
#define LATE_NS (4 * NS_PER_MS)
#define APART_NS (30 * NS_PER_MS)
/* The least waiting that a listed thread can have: 60% of the shortest stall. */
#define LOGGED_NS (30 * NS_PER_MS)

static const char *process_name;
static char **arguments;

/* The log */

struct moment {
    int64_t ns, queued_ns;
};

static struct moment moment_now(void) {
    return (struct moment){.queued_ns = own_queued_ns(), .ns = clock_read_ns(CLOCK_REALTIME)};
}

static void log_event(const char *event, struct moment start, struct moment end) {
    char thread_name[NAME_BYTES] = "";
    prctl(PR_GET_NAME, thread_name);
    dprintf(STDOUT_FILENO, "%s %d %d %s %s %ld %ld %ld\n", event, getpid(), gettid(), process_name,
            thread_name, start.ns, end.ns - start.ns, end.queued_ns - start.queued_ns);
}

/* A thread's watch on its own requests. */
struct meter {
    uint64_t random;
    struct moment last; /* the end of the last request */
    struct moment stall_start, stall_end;
    bool stalled;
};

static struct meter meter_start(const char *thread_name) {
    prctl(PR_SET_NAME, thread_name);
    struct moment now = moment_now();
    log_event("ready", now, now);
    return (struct meter){.random = gettid(), .last = now};
}

static int meter_pause_ms(struct meter *meter, int least_ms, int most_ms) {
    return least_ms + (int)random_below(&meter->random, most_ms - least_ms + 1);
}

static bool meter_has_long_stall(const struct meter *meter) {
    return meter->stalled && meter->stall_end.ns - meter->stall_start.ns >= LOGGED_NS;
}

static void meter_end_stall(struct meter *meter) {
    if (meter_has_long_stall(meter))
        log_event("stall", meter->stall_start, meter->stall_end);
    meter->stalled = false;
}

/* Ends a request that should have taken `work_ns`, after a pause that was meant to last so long. */
static void meter_count(struct meter *meter, int64_t pause_ns, int64_t work_ns) {
    struct moment now = moment_now(), due = meter->last;
    due.ns += pause_ns;
    int64_t late_ns = now.ns - due.ns - work_ns;
    if (pause_ns > APART_NS)
        meter_end_stall(meter);
    if (late_ns >= LOGGED_NS || (late_ns >= LATE_NS && late_ns > pause_ns + work_ns)) {
        if (!meter->stalled)
            meter->stall_start = due;
        meter->stall_end = now;
        meter->stalled = true;
    }
    meter->last = now;
    /* After a long pause the next request may be as far off, so the log does not wait for it. */
    if (now.ns - meter->stall_end.ns > APART_NS ||
        (pause_ns > APART_NS && meter_has_long_stall(meter)))
        meter_end_stall(meter);
}

/* Faults. The judge knows each by its function's name. */

static inline __attribute__((always_inline)) void spin_until(int64_t end_ns) {
    while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
        for (int i = 0; i < 20000; i++)
            __asm__ volatile("");
}

FRAME void rebuild_index(int64_t ns) {
    spin_until(clock_read_ns(CLOCK_MONOTONIC) + ns);
}

FRAME void fetch_prices(int64_t ns) {
    sleep_ns(ns);
}

FRAME void copy_snapshot(int64_t ns) {
    sleep_ns(ns);
}

FRAME void rotate_logs(int64_t ns) {
    sleep_ns(ns);
}

FRAME void render_report(int64_t ns) {
    spin_until(clock_read_ns(CLOCK_MONOTONIC) + ns);
}

FRAME void resolve_name(int64_t ns) {
    sleep_ns(ns);
}

FRAME void inspect_process(int64_t ns) {
    sleep_ns(ns);
}

struct fault {
    void (*run)(int64_t ns);
    int64_t ns;
};

/* Waits for the next order. The process ends with its input. */
static struct fault fault_read(void) {
    static const struct {
        const char *name;
        void (*run)(int64_t ns);
    } functions[] = {
        {"rebuild_index", rebuild_index},     {"fetch_prices", fetch_prices},
        {"copy_snapshot", copy_snapshot},     {"rotate_logs", rotate_logs},
        {"render_report", render_report},     {"resolve_name", resolve_name},
        {"inspect_process", inspect_process},
    };
    char line[128] = "";
    if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
        _exit(0);
    char *length = line;
    const char *name = strsep(&length, " ");
    for (size_t i = 0; length && i < COUNT(functions); i++)
        if (strcmp(name, functions[i].name) == 0)
            return (struct fault){functions[i].run, strtol(length, NULL, 10) * NS_PER_MS};
    abort();
}

static void fault_run(struct fault fault) {
    struct moment start = moment_now();
    fault.run(fault.ns);
    log_event("fault", start, moment_now());
}

static bool await_order(int timeout_ms) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0;
}

FRAME void check_settings(void) {
    burn_ns(INNOCENT_NS);
}

FRAME void await_confirmation(void) {
    sleep_ns(INNOCENT_NS);
}

/* Victims */

static void serve(const char *thread_name, void (*request)(int64_t work_ns), int64_t work_ns) {
    for (struct meter meter = meter_start(thread_name);;) {
        int pause_ms = meter_pause_ms(&meter, 4, 10);
        poll(NULL, 0, pause_ms);
        request(work_ns);
        meter_count(&meter, pause_ms * NS_PER_MS, work_ns);
    }
}

FRAME void handle_request(int64_t work_ns) {
    burn_ns(work_ns);
}

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;

FRAME void cache_get(int64_t work_ns) {
    handle_request(work_ns);
    pthread_mutex_lock(&cache);
    pthread_mutex_unlock(&cache);
}

FRAME void *cache_worker(void *unused) {
    serve("worker", cache_get, REQUEST_NS);
    return unused;
}

/* Three workers share a mutex with the refresher, which usually holds it only for a moment. */
FRAME void run_cache(void) {
    for (int i = 0; i < 3; i++)
        thread_start("worker", cache_worker, NULL);
    for (struct meter meter = meter_start(process_name);;) {
        int pause_ms = meter_pause_ms(&meter, 15, 25);
        if (await_order(pause_ms)) {
            struct fault fault = fault_read();
            check_settings();
            await_confirmation();
            pthread_mutex_lock(&cache);
            fault_run(fault);
            pthread_mutex_unlock(&cache);
            await_confirmation();
            check_settings();
            pause_ms = 0;
        }
        cache_get(REQUEST_NS);
        meter_count(&meter, pause_ms * NS_PER_MS, REQUEST_NS);
    }
}

static int ledger_fd;

static void ledger_open(void) {
    ledger_fd = open(arguments[0], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger_fd < 0)
        abort();
}

FRAME void ledger_append(int64_t work_ns) {
    handle_request(work_ns);
    if (flock(ledger_fd, LOCK_EX) || flock(ledger_fd, LOCK_UN))
        abort();
}

/* FILE: takes its lock for each request. */
FRAME void run_clerk(void) {
    ledger_open();
    serve(process_name, ledger_append, REQUEST_NS);
}

/* FILE: is idle until it is told to hold the lock. */
FRAME void run_backup(void) {
    ledger_open();
    for (meter_start(process_name);;) {
        struct fault fault = fault_read();
        check_settings();
        await_confirmation();
        if (flock(ledger_fd, LOCK_EX))
            abort();
        fault_run(fault);
        flock(ledger_fd, LOCK_UN);
        await_confirmation();
        check_settings();
    }
}

FRAME void *gateway_worker(void *unused) {
    serve("forwarder", handle_request, REQUEST_NS);
    return unused;
}

FRAME void run_gateway(void) {
    thread_start("forwarder", gateway_worker, NULL);
    serve(process_name, handle_request, REQUEST_NS);
}

/* PID: is idle until it is told to stop that process for a while. */
FRAME void run_stopper(void) {
    pid_t pid = (pid_t)strtol(arguments[0], NULL, 10);
    if (pid <= 0)
        abort();
    for (meter_start(process_name);;) {
        struct fault fault = fault_read();
        kill(pid, SIGSTOP);
        fault_run(fault);
        kill(pid, SIGCONT);
    }
}

static int records_fd;

FRAME void send_record(int64_t work_ns) {
    static const char record[PAGE_BYTES];
    handle_request(work_ns);
    if (write(records_fd, record, sizeof(record)) != sizeof(record))
        _exit(0);
}

/* FIFO: writes records, each of which fills it. */
FRAME void run_producer(void) {
    records_fd = open(arguments[0], O_WRONLY | O_CLOEXEC);
    if (fcntl(records_fd, F_SETPIPE_SZ, PAGE_BYTES) < 0)
        abort();
    serve(process_name, send_record, REQUEST_NS);
}

/* FIFO: reads the records. */
FRAME void run_shipper(void) {
    struct pollfd sources[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = open(arguments[0], O_RDONLY | O_CLOEXEC), .events = POLLIN}};
    for (struct meter meter = meter_start(process_name);; meter_count(&meter, 0, LATE_NS)) {
        char record[PAGE_BYTES];
        poll(sources, COUNT(sources), -1);
        if (sources[0].revents)
            fault_run(fault_read());
        if (sources[1].revents && read(sources[1].fd, record, sizeof(record)) <= 0)
            _exit(0);
    }
}

/* An event loop, which its faults block. */
FRAME void run_reactor(void) {
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, STDIN_FILENO, &event))
        abort();
    for (struct meter meter = meter_start(process_name);;) {
        int pause_ms = meter_pause_ms(&meter, 4, 10);
        if (epoll_wait(epoll_fd, &event, 1, pause_ms) > 0) {
            meter.last = moment_now();
            pause_ms = 0;
            fault_run(fault_read());
        }
        handle_request(REQUEST_NS);
        meter_count(&meter, pause_ms * NS_PER_MS, REQUEST_NS);
    }
}

/* MICROSECONDS: needs so much of a CPU for each request. */
FRAME void run_server(void) {
    serve(process_name, handle_request, strtol(arguments[0], NULL, 10) * 1000);
}

/* Victims with three targets, which they use in turn from one place */

#define TARGETS 3
#define PATIENCE_MS 400

static int target_fds[TARGETS];

static int next_target(void) {
    static unsigned turn;
    return target_fds[turn++ % TARGETS];
}

FRAME void sync_file(int64_t work_ns) {
    handle_request(work_ns);
    if (fsync(next_target()))
        _exit(0);
}

/* FILE FILE FILE */
FRAME void run_syncer(void) {
    for (int i = 0; i < TARGETS; i++)
        target_fds[i] = open(arguments[i], O_RDONLY | O_CLOEXEC);
    serve(process_name, sync_file, REQUEST_NS);
}

static bool (*await_answer)(int fd);

FRAME void call_backend(int64_t work_ns) {
    handle_request(work_ns);
    int fd = next_target();
    char byte = '?';
    if (write(fd, &byte, 1) != 1 ||
        ((!await_answer || await_answer(fd)) && read(fd, &byte, 1) != 1))
        _exit(0);
}

static void backends_connect(void) {
    for (int i = 0; i < TARGETS; i++) {
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons(strtol(arguments[i], NULL, 10)),
                                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
        target_fds[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(target_fds[i], (struct sockaddr *)&address, sizeof(address)))
            abort();
    }
}

/* PORT PORT PORT, as for the next two: it blocks in its read. */
FRAME void run_client(void) {
    backends_connect();
    serve(process_name, call_backend, REQUEST_NS);
}

static bool poll_with_timeout(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS) > 0;
}

FRAME void run_impatient(void) {
    await_answer = poll_with_timeout;
    run_client();
}

static int backends_epoll_fd;

static bool poll_all_backends(__attribute__((unused)) int fd) {
    return epoll_wait(backends_epoll_fd, &(struct epoll_event){0}, 1, -1) > 0;
}

FRAME void run_proxy(void) {
    backends_connect();
    backends_epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (int i = 0; i < TARGETS; i++)
        epoll_ctl(backends_epoll_fd, EPOLL_CTL_ADD, target_fds[i],
                  &(struct epoll_event){.events = EPOLLIN});
    await_answer = poll_all_backends;
    serve(process_name, call_backend, REQUEST_NS);
}

/* Hogs */

static pthread_barrier_t hogs_ready;
static int64_t hogs_end_ns;

FRAME void *crunch_numbers(void *unused) {
    pthread_barrier_wait(&hogs_ready);
    spin_until(hogs_end_ns);
    return unused;
}

/* THREADS MILLISECONDS: they compute for so long by the clock, and then the process exits. */
FRAME void run_hog(void) {
    long count = strtol(arguments[0], NULL, 10);
    pthread_t threads[HOGS_MAX];
    if (count < 1 || count > HOGS_MAX || pthread_barrier_init(&hogs_ready, NULL, count))
        abort();
    for (long i = 1; i < count; i++)
        threads[i] = thread_start(process_name, crunch_numbers, NULL);
    struct moment start = moment_now();
    hogs_end_ns = clock_read_ns(CLOCK_MONOTONIC) + strtol(arguments[1], NULL, 10) * NS_PER_MS;
    crunch_numbers(NULL);
    for (long i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    log_event("fault", start, moment_now());
}

/* Bystanders */

FRAME void *napper(void *unused) {
    for (struct meter meter = meter_start("napper");;) {
        int64_t pause_ns = meter_pause_ms(&meter, 300, 6000) * NS_PER_MS;
        sleep_ns(pause_ns);
        meter_count(&meter, pause_ns, 0);
    }
    return unused;
}

/* Its runs are longer than the shortest stall, but all of them are. */
FRAME void *periodic_job(void *unused) {
    const int64_t pause_ns = 1300 * NS_PER_MS, work_ns = 120 * NS_PER_MS;
    for (struct meter meter = meter_start("periodic");;) {
        sleep_ns(pause_ns);
        burn_ns(work_ns);
        meter_count(&meter, pause_ns, work_ns);
    }
    return unused;
}

/* An event loop with a few events now and then, and seconds without any. */
FRAME void *idle_loop(void *unused) {
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (struct meter meter = meter_start("idle-loop");;) {
        bool idle = random_below(&meter.random, 8) == 0;
        int pause_ms = idle ? meter_pause_ms(&meter, 1000, 5000) : meter_pause_ms(&meter, 2, 10);
        epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, pause_ms);
        handle_request(REQUEST_NS);
        meter_count(&meter, pause_ms * NS_PER_MS, REQUEST_NS);
    }
    return unused;
}

FRAME void run_bystanders(void) {
    thread_start("napper", napper, NULL);
    thread_start("napper", napper, NULL);
    thread_start("periodic", periodic_job, NULL);
    thread_start("idle-loop", idle_loop, NULL);
    meter_start(process_name);
    fault_read();
}

/* It has no requests, so it is never late. */
FRAME void run_batch(void) {
    for (meter_start(process_name); !await_order(0);)
        burn_ns(100 * NS_PER_MS);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
        int argument_count;
    } roles[] = {
        {"cache", run_cache, 0},     {"clerk", run_clerk, 1},     {"backup", run_backup, 1},
        {"gateway", run_gateway, 0}, {"stopper", run_stopper, 1}, {"producer", run_producer, 1},
        {"shipper", run_shipper, 1}, {"reactor", run_reactor, 0}, {"server", run_server, 1},
        {"hog", run_hog, 2},         {"batch", run_batch, 0},     {"bystanders", run_bystanders, 0},
        {"client", run_client, 3},   {"proxy", run_proxy, 3},     {"impatient", run_impatient, 3},
        {"syncer", run_syncer, 3},
    };
    for (size_t i = 0; i < COUNT(roles); i++) {
        if (argc != 3 + roles[i].argument_count || strcmp(argv[1], roles[i].name) != 0)
            continue;
        process_name = argv[2];
        arguments = argv + 3;
        prctl(PR_SET_NAME, process_name);
        roles[i].run();
        return 0;
    }
    fputs("usage: drill ROLE NAME [ARGUMENT...]\n", stderr);
    return 2;
}
