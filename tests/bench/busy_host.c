/* The sizes of services, and how often each stack is seen, fall as 1/rank. A stack branches off
 * another a few frames above its leaf, and is sampled at many instructions of that leaf. Any thread
 * of a service is as likely as the next to run any of its stacks, which is the worst for the disk.
 * So is any moment of a window. About once a minute, some threads stall on a lock whose holder
 * runs.
 */
#include "tests/bench/busy_host.h"

#include "base/table.h"
#include "profile/merge.h"
#include "profile/processor.h"
#include "tests/support/random.h"

#include <math.h>
#include <string.h>
#include <sys/syscall.h>

#define SAMPLE_US (1000000 / HOST_FREQUENCY_HZ)
#define SAMPLES_A_WINDOW (10UL * HOST_CPUS * HOST_FREQUENCY_HZ)
#define WAITS_A_WINDOW (HOST_CPUS * 50 * 10) /* the whole of the default budget */
#define FAULT_SAMPLES_A_WINDOW 5000
#define FAULTS_A_SAMPLE 64
#define THRESHOLD_US 640000
#define SHARED_FUNCTIONS 1500
#define WINDOWS_AN_INCIDENT 6
#define STALLED_THREADS 8

struct code {
    uint32_t first_frame, functions; /* in the model, a frame for the start of each function */
};

struct service {
    struct code code;
    uint32_t first_thread, threads;
    index_map stacks[PART_COUNT];
};

struct ranked_stack {
    uint32_t service, stack;
};

struct host {
    uint64_t random;
    struct profile *model;
    struct code libc, kernel;
    VECTOR(struct service) services;
    VECTOR(struct ranked_stack) ranks[PART_COUNT];
    index_map thread_services;
    uint32_t timer;
    struct merge merge;
};

/* From 0, each as likely as about 1 / (rank + 1). */
static uint32_t draw_rank(uint64_t *random, size_t count) {
    size_t rank = (size_t)(0.5 * pow(2 * (double)count + 1, random_share(random)) - 0.5);
    return MIN(rank, count - 1);
}

static uint32_t draw_geometric(uint64_t *random, double mean) {
    return (uint32_t)(log(random_share(random)) / log(mean / (mean + 1)));
}

/* About 20 characters in C, and 45 with a namespace and a class. */
static uint32_t add_name(struct host *host, bool qualified) {
    static const char *const syllables[] = {
        "buf",  "read", "write", "lock", "page", "hash", "exec", "node", "scan",  "tcp",  "send",
        "recv", "map",  "alloc", "free", "get",  "set",  "init", "run",  "task",  "pool", "queue",
        "item", "key",  "value", "tree", "list", "file", "sync", "log",  "parse", "call", "next",
        "find", "copy", "state", "conn", "msg",  "req",  "ctx",  "data", "index", "poll", "flush",
    };
    char name[128], *at = name;
    for (unsigned words = 3 + random_below(&host->random, 3) + (qualified ? 6 : 0); words--;) {
        at = stpcpy(at, syllables[random_below(&host->random, LENGTH(syllables))]);
        at = stpcpy(at, !words ? "" : !qualified ? "_" : words % 4 ? "" : "::");
    }
    return profile_add_string(host->model, name);
}

static struct code add_code(struct host *host, const char *path, uint32_t functions,
                            enum frame_kind kind, bool qualified) {
    char build_id[41];
    for (size_t i = 0; i < 5; i++)
        sprintf(build_id + 8 * i, "%08x", (unsigned)random_next(&host->random));
    struct module module = {profile_add_string(host->model, path),
                            profile_add_string(host->model, build_id)};
    struct frame frame = {.module = profile_add_module(host->model, &module), .kind = kind};
    struct code code = {host->model->frames.count, functions};
    while (host->model->frames.count < code.first_frame + functions) {
        frame.name = add_name(host, qualified);
        if (kind == FRAME_NATIVE)
            frame.address += 64 + 16 * draw_geometric(&host->random, 30);
        profile_add_frame(host->model, &frame);
    }
    return code;
}

static bool code_has(const struct code *code, uint32_t function) {
    return function - code->first_frame < code->functions;
}

/* A call site always calls the same function. Calls lead down: program, library, kernel. */
static uint32_t callee_of(const struct host *host, const struct service *service, uint32_t function,
                          uint32_t site, unsigned frames_left) {
    uint64_t random = (uint64_t)function << 8 | site;
    const struct code *code = code_has(&host->kernel, function) ? &host->kernel
                              : code_has(&host->libc, function) ? &host->libc
                                                                : &service->code;
    if (code != &host->kernel && frames_left < 14 &&
        random_below(&random, code == &host->libc ? 2 : 12) == 0)
        code = code == &host->libc ? &host->kernel : &host->libc;
    return code->first_frame + random_below(&random, code->functions);
}

/* Stacks are made as paths of calls, in a tree of their own. */
struct call_tree {
    VECTOR(struct call {
        uint32_t parent;
        uint32_t function;
        uint32_t callers; /* a stack of the model */
        uint32_t depth;
    }) calls;
    index_map leaves;
    struct table taken; /* by parent and function: the call, plus one */
};

static uint32_t add_call(struct host *host, const struct service *service, struct call_tree *tree,
                         uint32_t parent, unsigned frames_left) {
    struct call from = tree->calls.items[parent];
    uint32_t site = draw_geometric(&host->random, 2.5);
    uint32_t function = callee_of(host, service, from.function, site, frames_left);
    struct table_entry *entry = table_insert(&tree->taken, (uint64_t)parent << 32 | function);
    if (!entry->number) {
        struct frame frame = host->model->frames.items[from.function];
        frame.address += frame.address ? 20 + 37 * site : 0;
        uint32_t callers =
            profile_add_stack(host->model, from.callers, profile_add_frame(host->model, &frame));
        VECTOR_PUSH(&tree->calls, (struct call){parent, function, callers, from.depth + 1});
        entry->number = tree->calls.count;
    }
    return entry->number - 1;
}

static uint32_t add_stack(struct host *host, const struct service *service,
                          struct call_tree *tree) {
    for (size_t known = tree->calls.count;;) {
        uint32_t call = 0, depth = 30;
        if (tree->leaves.count) {
            call = tree->leaves.items[random_below(&host->random, tree->leaves.count)];
            depth = tree->calls.items[call].depth + random_below(&host->random, 9) - 4;
            depth = depth < 30 ? MAX(depth, 8) + (depth < 24) : depth - (depth > 36);
        }
        uint32_t own = 1 + draw_geometric(&host->random, 2.5), shared = depth - MIN(own, depth - 1);
        while (tree->calls.items[call].depth > shared)
            call = tree->calls.items[call].parent;
        for (uint32_t at = tree->calls.items[call].depth; at < depth; at++)
            call = add_call(host, service, tree, call, depth - at);
        if (call >= known) {
            VECTOR_PUSH(&tree->leaves, call);
            const struct call *leaf = &tree->calls.items[call];
            return profile_add_stack(host->model, leaf->callers, leaf->function);
        }
    }
}

static void add_threads(struct host *host, struct service *service, const char *name) {
    struct profile *model = host->model;
    AUTO_FREE char *cgroup = xasprintf("/system.slice/%s.service", name);
    struct thread thread = {.uid = 1000 + host->services.count,
                            .comm = profile_add_string(model, name),
                            .user = profile_add_string(model, name),
                            .parent = profile_add_string(model, "systemd"),
                            .ppid = 1,
                            .cgroup = profile_add_string(model, cgroup),
                            .unit = profile_add_string(model, basename(cgroup))};
    service->first_thread = model->threads.count;
    for (uint32_t i = 0; i < service->threads; i++) {
        AUTO_FREE char *own = xasprintf("worker-%u", i % 10);
        thread.tid = 1000 + 3 * model->threads.count;
        thread.pid = i % 10 ? thread.pid : thread.tid;
        thread.name = profile_add_string(model, own);
        profile_add_thread(model, &thread);
        VECTOR_PUSH(&host->thread_services, host->services.count);
    }
}

static void add_service(struct host *host, uint32_t stacks, uint32_t threads) {
    uint32_t number = host->services.count;
    AUTO_FREE char *path = xasprintf("/usr/bin/service-%u", number);
    struct service service = {
        .code = add_code(host, path, 200 + stacks / 4, FRAME_NATIVE, number % 2 == 0),
        .threads = threads,
    };
    add_threads(host, &service, basename(path));
    struct call_tree tree = {0};
    VECTOR_PUSH(&tree.calls, (struct call){.function = service.code.first_frame, .depth = 1});
    KIND_FOREACH(kind)
        for (uint32_t i = 0; i < (kind == KIND_CPU ? stacks : stacks / 10 + 1); i++) {
            uint32_t stack = add_stack(host, &service, &tree);
            VECTOR_PUSH(&service.stacks[kind], stack);
            VECTOR_PUSH(&host->ranks[kind], (struct ranked_stack){number, stack});
        }
    VECTOR_FREE(&tree.calls);
    VECTOR_FREE(&tree.leaves);
    table_clear(&tree.taken);
    VECTOR_PUSH(&host->services, service);
}

/* A service's part of `total`, where shares fall as rank to the power of minus `skew`. */
static uint32_t share_of(uint32_t total, uint32_t service, uint32_t services, double skew) {
    double before = 0, all = 0;
    for (uint32_t i = 0; i < services; i++) {
        before = i == service ? all : before;
        all += pow(i + 1, -skew);
    }
    double after = before + pow(service + 1, -skew);
    return MAX(lround(total * after / all) - lround(total * before / all), 1);
}

struct host *host_new(struct host_size size) {
    struct host *host = NEW(struct host);
    host->model = profile_new();
    host->libc = add_code(host, "/usr/lib/x86_64-linux-gnu/libc.so.6", SHARED_FUNCTIONS,
                          FRAME_NATIVE, false);
    host->kernel = add_code(host, "[kernel]", SHARED_FUNCTIONS, FRAME_KERNEL, false);
    for (uint32_t i = 0; i < size.services; i++)
        add_service(host, share_of(size.stacks, i, size.services, 1),
                    share_of(size.threads, i, size.services, 0.5));
    host->timer = profile_add_thread(
        host->model, &(struct thread){.comm = profile_add_string(host->model, WAKER_TIMER)});
    KIND_FOREACH(kind)
        for (size_t i = host->ranks[kind].count; i--;) {
            struct ranked_stack *ranks = host->ranks[kind].items, moved = ranks[i];
            uint32_t other = random_below(&host->random, i + 1);
            ranks[i] = ranks[other];
            ranks[other] = moved;
        }
    return host;
}

void host_free(struct host *host) {
    VECTOR_FOREACH(service, &host->services)
        KIND_FOREACH(kind)
            VECTOR_FREE(&service->stacks[kind]);
    KIND_FOREACH(kind)
        VECTOR_FREE(&host->ranks[kind]);
    VECTOR_FREE(&host->services);
    VECTOR_FREE(&host->thread_services);
    merge_clear(&host->merge);
    profile_free(host->model);
    free(host);
}

static uint32_t draw_thread(struct host *host, const struct service *service) {
    return service->first_thread + random_below(&host->random, service->threads);
}

/* Make a sample of the model one of the window, at some instruction of its leaf. */
static void place_sample(struct host *host, struct sample *sample, double instructions) {
    merge_sample(&host->merge, sample);
    struct profile *window = host->merge.into;
    struct stack leaf = window->stacks.items[sample->stack];
    struct frame frame = window->frames.items[leaf.frame];
    frame.address += frame.address ? 4 * draw_geometric(&host->random, instructions) : 0;
    sample->stack = profile_add_stack(window, leaf.parent, profile_add_frame(window, &frame));
}

static int64_t draw_time(struct host *host, int64_t start_ns, int64_t length_ns) {
    return start_ns + random_below(&host->random, length_ns / NS_PER_US) * NS_PER_US;
}

static void add_sampled(struct host *host, enum kind kind, uint64_t weight, double instructions) {
    struct ranked_stack drawn =
        host->ranks[kind].items[draw_rank(&host->random, host->ranks[kind].count)];
    struct profile *window = host->merge.into;
    struct sample sample = {.kind = kind,
                            .thread = draw_thread(host, &host->services.items[drawn.service]),
                            .stack = drawn.stack,
                            .timed = true,
                            .total = weight,
                            .count = 1};
    sample.longest_start_ns = draw_time(host, window->spans.items[0].start_ns, HOST_WINDOW_NS);
    place_sample(host, &sample, instructions);
    profile_add_sample(window, &sample);
}

static uint32_t wait_labels(struct profile *model, int syscall) {
    struct label_set labels = {
        .syscall = profile_add_string(model, syscall_name(PROCESSOR_OWN, syscall)),
        .syscall_number = syscall,
        .state = 'S',
    };
    return profile_add_labels(model, &labels);
}

/* A place of waiting has one reason, and a few targets and places that wake it. */
static void add_wait(struct host *host, uint32_t thread, const struct span *span, bool unfinished) {
    const struct service *service = &host->services.items[host->thread_services.items[thread - 1]];
    const index_map *stacks = &service->stacks[KIND_OFFCPU];
    uint32_t stack = stacks->items[draw_rank(&host->random, stacks->count)];
    uint64_t place = stack;
    uint64_t length_us = (uint64_t)pow(10, 2 + 4 * random_share(&host->random));
    struct sample sample = {
        .kind = KIND_OFFCPU,
        .thread = thread,
        .stack = stack,
        .reason = 1 + random_below(&place, REASON_COUNT - 1),
        .labels = wait_labels(host->model, (int)random_below(&place, 300)),
        .unfinished = unfinished,
        .timed = true,
        .records = !unfinished,
        .total = unfinished ? length_us : MAX(length_us, THRESHOLD_US),
        .count = unfinished ? 0 : MAX(THRESHOLD_US / length_us, 1),
        .longest_us = length_us,
        .longest_start_ns = span->end_ns - (int64_t)length_us * NS_PER_US -
                            (unfinished ? 0 : random_below(&host->random, 9000000) * NS_PER_US),
    };
    sample.count_variance = sample_even_variance(&sample);
    if (sample.reason == REASON_NETWORK || sample.reason == REASON_DISK) {
        struct label_set labels = *sample_labels(host->model, &sample);
        AUTO_FREE char *target =
            xasprintf("%s%u", sample.reason == REASON_DISK ? "file:/srv/data/" : "tcp:10.0.0.7:",
                      stack % 1000 + (uint32_t)draw_geometric(&(uint64_t){length_us}, 0.5));
        labels.target = profile_add_string(host->model, target);
        sample.labels = profile_add_labels(host->model, &labels);
    }
    if (!unfinished) {
        sample.waker = random_below(&place, 3) ? draw_thread(host, service) : host->timer;
        place += draw_geometric(&host->random, 0.5);
        sample.waker_stack = stacks->items[draw_rank(&place, stacks->count)];
    }
    merge_sample(&host->merge, &sample);
    profile_add_sample(host->merge.into, &sample);
}

/* Add a record of the window to its own part, and a copy to the stalls. */
static void add_with_role(struct profile *window, struct sample sample, enum stall_role role) {
    profile_add_sample(window, &sample);
    struct label_set labels = *sample_labels(window, &sample);
    labels.role = role;
    sample.labels = profile_add_labels(window, &labels);
    sample.kind = PART_OF_STALLS;
    profile_add_sample(window, &sample);
}

/* The first thread of a service holds a lock for 0.1 to 3 s, and runs in a few of its stacks. The
 * next threads come for the lock within the first tenth of that. */
static void add_incident(struct host *host, const struct span *span) {
    const struct service *service =
        &host->services.items[draw_rank(&host->random, host->services.count)];
    const index_map *running = &service->stacks[KIND_CPU], *waiting = &service->stacks[KIND_OFFCPU];
    struct profile *window = host->merge.into;
    int64_t length_ns = draw_time(host, 110 * NS_PER_MS, 2890 * NS_PER_MS);
    int64_t start_ns = draw_time(host, span->start_ns, HOST_WINDOW_NS - length_ns);
    int64_t end_ns = start_ns + length_ns;
    uint32_t first = random_below(&host->random, running->count);
    for (int64_t at_ns = start_ns; at_ns < end_ns; at_ns += SAMPLE_US * NS_PER_US) {
        struct sample sample = {
            .kind = KIND_CPU,
            .thread = service->first_thread,
            .stack = running->items[(first + draw_geometric(&host->random, 1)) % running->count],
            .timed = true,
            .total = SAMPLE_US,
            .count = 1,
            .longest_start_ns = at_ns,
        };
        place_sample(host, &sample, 3);
        add_with_role(window, sample, ROLE_EVIDENCE);
    }
    for (uint32_t i = 1; i <= STALLED_THREADS && i < service->threads; i++) {
        struct sample sample = {
            .kind = KIND_OFFCPU,
            .thread = service->first_thread + i,
            .stack = waiting->items[first % waiting->count],
            .waker = service->first_thread,
            .waker_stack = running->items[first],
            .labels = wait_labels(host->model, SYS_futex),
            .reason = REASON_LOCK,
            .timed = true,
            .count = 1,
            .records = 1,
            .longest_start_ns = draw_time(host, start_ns, length_ns / 11),
        };
        sample.total = sample.longest_us = (end_ns - sample.longest_start_ns) / NS_PER_US;
        merge_sample(&host->merge, &sample);
        add_with_role(window, sample, ROLE_STALL);
        window->windows.items[0].recorded_parts |= PART_STALLS;
    }
}

static void add_counters(struct host *host, uint32_t thread, int64_t end_ns) {
    static const uint32_t limits[THREAD_COUNTER_COUNT] = {500000, 100000, 100000, 10000000, 5000,
                                                          200,    100,    300,    2};
    struct thread_counters counters = {.thread = thread};
    for (size_t i = 0; i < THREAD_COUNTER_COUNT; i++)
        counters.values[i] = random_below(&host->random, limits[i]);
    if (host->model->threads.items[thread].pid == host->model->threads.items[thread].tid) {
        uint32_t anonymous_kib = 100 * thread + 4 * (uint32_t)(counters.values[0] % 100);
        struct resident resident = {end_ns, anonymous_kib + 20000, anonymous_kib};
        counters.resident = (struct resident_range){resident, resident};
    }
    merge_counters(&host->merge, &counters);
    profile_add_counters(host->merge.into, &counters);
}

struct profile *host_window(struct host *host, uint64_t sequence, int64_t start_ns) {
    host->random = random_next(&(uint64_t){sequence});
    struct selection everything = SELECTION_ALL;
    merge_clear(&host->merge);
    struct profile *window = host->merge.into = profile_new();
    struct span span = {start_ns, start_ns + HOST_WINDOW_NS};
    host->merge.selection = &everything;
    merge_from(&host->merge, host->model);
    profile_add_span(window, &span);
    VECTOR_PUSH(&window->windows, (struct window){.run_id = 1,
                                                  .sequence = sequence,
                                                  .start_ns = span.start_ns,
                                                  .end_ns = span.end_ns,
                                                  .recorded_parts = PARTS_REGULAR,
                                                  .frequency_hz = HOST_FREQUENCY_HZ,
                                                  .cpus = HOST_CPUS,
                                                  .has_times = true,
                                                  .threshold_us = THRESHOLD_US,
                                                  .stack_ends = {SAMPLES_A_WINDOW}});
    uint32_t threads = host->thread_services.count;
    for (unsigned i = 0; i < SAMPLES_A_WINDOW; i++)
        add_sampled(host, KIND_CPU, SAMPLE_US, 3);
    for (unsigned i = 0; i < FAULT_SAMPLES_A_WINDOW; i++)
        add_sampled(host, KIND_FAULTS, FAULTS_A_SAMPLE, 0.5);
    for (unsigned i = 0; i < WAITS_A_WINDOW; i++)
        add_wait(host, 1 + random_below(&host->random, threads), &span, false);
    for (uint32_t thread = 1; thread <= threads; thread++) {
        add_wait(host, thread, &span, true);
        add_counters(host, thread, span.end_ns);
    }
    if (random_below(&host->random, WINDOWS_AN_INCIDENT) == 0)
        add_incident(host, &span);
    host->merge.selection = NULL;
    return window;
}
