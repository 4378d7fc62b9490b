#include "runtimes/instances.h"

#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/backoff.h"
#include "base/event.h"
#include "base/log.h"
#include "runtimes/inspection.h"

#define PROCESSES_MAX 8192
#define VISITS_MAX 4
#define IDLE_WINDOWS 2

/* A visit costs a fork, which is out of proportion for a process that ends sooner than this. */
#define FIRST_VISIT_NS (50 * NS_PER_MS)
/* After a visit that failed, or that found no map where none is expected. */
#define BACKOFF_FIRST_NS (NS_PER_S / 2)
#define BACKOFF_MAX_NS (256 * BACKOFF_FIRST_NS)

/* A /tmp that would go with its process is held until the process has ended and its map has been
 * read once more. Each takes two descriptors. */
#define HELD_MAX 256

/* A map is behind if it lacks the code of one recent sample in this many, and of this many. */
#define BEHIND_SAMPLES 10

struct process {
    struct age age;
    struct processes *processes;
    struct jit_process identity;
    int64_t started_ns;
    const struct runtime_build *build; /* or NULL */
    struct command command;
    bool command_is_read, has_jit_code;

    int64_t wanted_ns;   /* while it is in the queue: for what was drained from then on */
    int64_t visiting_ns; /* the same for the visit in progress */
    struct visit *visit;
    bool is_busy, visited;
    bool ended;    /* it has exited */
    bool finished; /* and been visited since */
    struct backoff backoff;

    int tmp_fd;
    sd_event_source *exit; /* while `tmp_fd` is held and the process lives */
    struct jit_stamp stamp;
    struct perf_map map; /* borrowed from `cached` */
    struct cached *cached;
    uint64_t jit_samples, unnamed_samples;
};

struct processes {
    sd_event *event;
    struct processes_options options;
    struct table by_hash;
    VECTOR(struct process *) busy; /* those that are wanted or being visited */
    struct timer timer;
    unsigned visits, held;
    uint64_t failed_visits;
};

const struct runtime *process_runtime(const struct process *process) {
    return process->build ? process->build->runtime : NULL;
}

static bool process_expects_map(const struct process *process) {
    return process->build && process->build->runtime->describe_jit_code;
}

static bool process_wants_map(const struct process *process) {
    return process->has_jit_code || process_expects_map(process);
}

/* Visits */

static void process_want(struct process *process, int64_t drained_ns) {
    if (process->finished || process->wanted_ns)
        return;
    if (!process->is_busy)
        VECTOR_PUSH(&process->processes->busy, process);
    process->is_busy = true;
    process->wanted_ns = drained_ns ?: 1;
    timer_arm(&process->processes->timer, 0);
}

static void process_release_tmp(struct process *process) {
    process->exit = sd_event_source_disable_unref(process->exit);
    process->processes->held -= process->tmp_fd >= 0;
    fd_cleanup(&process->tmp_fd);
}

static int on_process_exit(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                           void *context) {
    struct process *process = context;
    process->exit = sd_event_source_disable_unref(process->exit);
    process->ended = true;
    process_want(process, process->started_ns);
    return 0;
}

static void process_hold_tmp(struct process *process, int found_fd) {
    AUTO_CLOSE int tmp_fd = found_fd;
    struct processes *processes = process->processes;
    if (tmp_fd < 0 || process->finished || processes->held == HELD_MAX)
        return;
    process->tmp_fd = MOVE_FD(tmp_fd);
    processes->held++;
    AUTO_CLOSE int pidfd = pidfd_open(process->identity.pid, 0);
    if (pidfd < 0 && errno == ESRCH) {
        on_process_exit(NULL, -1, 0, process);
    } else if (pidfd < 0 || sd_event_add_io(processes->event, &process->exit, pidfd, EPOLLIN,
                                            on_process_exit, process) < 0) {
        process_release_tmp(process);
    } else {
        sd_event_source_set_io_fd_own(process->exit, true);
        pidfd = -1;
    }
}

static void on_visited(void *context, const struct visit_result *result) {
    struct process *process = context;
    struct processes *processes = process->processes;
    if (result->command.script[0] || result->command.lacks_option)
        process->command = result->command;
    if (result->map.bytes) {
        cached_free(process->cached);
        process->map = result->map;
        process->cached = cache_keep(processes->options.cache, CACHE_NAMELESS, result->map.bytes,
                                     result->map.size);
        process->map.residency = cached_residency(process->cached);
        process->stamp = result->stamp;
        process->jit_samples = process->unnamed_samples = 0;
    }
    if (process->map.bytes || process_expects_map(process))
        process_hold_tmp(process, result->tmp_fd);
    else
        fd_cleanup(&(int){result->tmp_fd});

    if (result->error) {
        log_line(LOG_DEBUG, result->error, "cannot look at process %d", process->identity.pid);
        processes->failed_visits++;
    }
    if (result->error || (!process->map.bytes && !process_expects_map(process)))
        backoff_fail(&process->backoff, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    else
        process->backoff.failures = 0;
    process->visited = true;
    visit_free(MOVE(process->visit));
    processes->visits--;
    timer_arm(&processes->timer, 0);
}

static void process_visit(struct process *process) {
    struct processes *processes = process->processes;
    process->visiting_ns = process->wanted_ns;
    process->wanted_ns = 0;
    process->finished = process->ended || (kill(process->identity.pid, 0) < 0 && errno == ESRCH);
    bool may_have_map =
        process->visited ? process_wants_map(process) : process_expects_map(process);
    if (process->finished && !may_have_map)
        return;

    struct visit_request request = {
        .process = process->identity,
        .runtime = process->command_is_read ? NULL : process_runtime(process),
        .wants_map = process_wants_map(process),
        .tmp_fd = process->tmp_fd,
        .stamp = process->stamp,
        .previous = &process->map,
    };
    cached_set_inherited(process->cached, true);
    int error = visit_start(processes->event, &request, on_visited, process, &process->visit);
    cached_set_inherited(process->cached, false);
    if (error < 0) {
        processes->failed_visits++;
        backoff_fail(&process->backoff, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    } else {
        processes->visits++;
        process->command_is_read |= request.runtime != NULL;
    }
    /* The last close of a mount can block, so it is left to the child. */
    if (process->finished)
        process_release_tmp(process);
}

static void on_timer(void *context) {
    struct processes *processes = context;
    int64_t now = clock_ns(CLOCK_MONOTONIC), next_ns = TIMER_NEVER;
    VECTOR_FOREACH(item, &processes->busy) {
        struct process *process = *item;
        int64_t due_ns = process->started_ns + FIRST_VISIT_NS;
        if (process->wanted_ns && due_ns > now)
            next_ns = MIN(next_ns, due_ns);
        else if (process->wanted_ns && !process->visit && processes->visits < VISITS_MAX)
            process_visit(process);
        process->is_busy = process->wanted_ns || process->visit;
    }
    VECTOR_RETAIN(item, &processes->busy, (*item)->is_busy);
    timer_arm(&processes->timer, next_ns);
    processes->options.settled(processes->options.context);
}

void processes_announce(struct processes *processes, const struct process_event *event) {
    struct process *process = table_pointer(&processes->by_hash, event->process);
    if (!process && processes->by_hash.count == PROCESSES_MAX)
        return;
    if (!process) {
        process = table_insert(&processes->by_hash, event->process)->pointer = NEW(struct process);
        int64_t started_ns = (int64_t)event->started;
        *process = (struct process){.processes = processes, .started_ns = started_ns, .tmp_fd = -1};
        process->identity = (struct jit_process){
            .pid = (pid_t)event->pid,
            .namespace_pid = (pid_t)event->namespace_pid,
            .uid = event->uid,
            .started_ns = clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - started_ns),
        };
    }
    age_touch(&process->age, processes->options.aging);
    bool wanted_map = process_wants_map(process);
    process->has_jit_code |= !!(event->traits & PROCESS_HAS_JIT_CODE);
    if (!process->build && builds_runtime(processes->options.builds, event->build)) {
        struct known_build *known = &processes->options.builds->by_number[event->build];
        known->processes++;
        process->build = &known->build;
        process->backoff = (struct backoff){0};
    } else if (process_wants_map(process) == wanted_map) {
        return;
    }
    process_want(process, process->started_ns);
}

void processes_refresh(struct processes *processes, int64_t drained_ns) {
    TABLE_FOREACH(entry, &processes->by_hash) {
        struct process *process = entry->pointer;
        if (process_wants_map(process) && process->backoff.until_ns <= drained_ns &&
            !process->age.retired)
            process_want(process, drained_ns);
    }
}

/* No window waits for a process whose last visit came to nothing. */
bool processes_pending_since(const struct processes *processes, int64_t drained_ns) {
    VECTOR_FOREACH(item, &processes->busy) {
        const struct process *process = *item;
        int64_t since_ns = process->visit ? process->visiting_ns : process->wanted_ns;
        if (since_ns && since_ns <= drained_ns && process->backoff.failures < 2)
            return true;
    }
    return false;
}

/* What is known */

const struct process *processes_find(struct processes *processes, uint64_t hash) {
    struct process *process = table_pointer(&processes->by_hash, hash);
    if (process)
        age_touch(&process->age, processes->options.aging);
    return process;
}

void processes_note_samples(struct processes *processes, const struct raw_stack *stack,
                            uint64_t samples) {
    struct process *process = table_pointer(&processes->by_hash, stack->process);
    for (size_t i = 0; process && i < stack->depth; i++)
        if (frame_tag(stack->frames[i]) == TAG_JIT) {
            process->jit_samples += samples;
            if (!perf_map_name_at(&process->map, frame_rest(stack->frames[i])))
                process->unnamed_samples += samples;
            return;
        }
}

const char *process_script(const struct process *process) {
    return process->command.script;
}

char *process_hint(const struct process *process) {
    const struct runtime *runtime = process_runtime(process);
    if (!runtime || !runtime->hint)
        return NULL;
    return runtime->hint(&(struct process_facts){
        .pid = process->identity.pid,
        .build = process->build,
        .lacks_option = process->command.lacks_option,
        .has_perf_map = process->map.bytes,
        .perf_map_is_behind = process->unnamed_samples >= BEHIND_SAMPLES &&
                              process->unnamed_samples * BEHIND_SAMPLES > process->jit_samples,
    });
}

bool process_describe_jit_code(const struct process *process, uint64_t address,
                               struct source_code *ret) {
    const char *entry = perf_map_name_at(&process->map, address);
    if (entry && process_expects_map(process))
        process_runtime(process)->describe_jit_code(entry, ret);
    else if (entry)
        *ret = (struct source_code){.name = xstrdup(entry)};
    return entry;
}

/* Lifetime */

static void process_free(struct process *process) {
    visit_free(process->visit);
    process_release_tmp(process);
    cached_free(process->cached);
    free(process);
}

static bool keep_process(struct table_entry *entry, void *context) {
    struct processes *processes = context;
    struct process *process = entry->pointer;
    perf_map_trim(&process->map);
    process->jit_samples -= process->jit_samples / 4;
    process->unnamed_samples -= (process->unnamed_samples + 3) / 4;
    enum age_step step = age_advance(&process->age, processes->options.aging, IDLE_WINDOWS);
    for (uint64_t traits = 1; step == AGE_RETIRE && traits <= PROCESS_TRAITS_ALL; traits++)
        capture_forget_hash(processes->options.capture, entry->key ^ traits);
    if (step != AGE_FREE || process->is_busy)
        return true;
    process_free(process);
    return false;
}

void processes_expire(struct processes *processes) {
    table_retain(&processes->by_hash, keep_process, processes);
}

struct processes_status processes_status(const struct processes *processes) {
    struct processes_status status = {.failed_visits = processes->failed_visits};
    TABLE_FOREACH(entry, &processes->by_hash) {
        const struct process *process = entry->pointer;
        status.perf_maps += process->map.size > 0;
        status.perf_map_bytes += process->map.size;
    }
    return status;
}

int processes_new(sd_event *event, const struct processes_options *options,
                  struct processes **ret) {
    struct processes *processes = NEW(struct processes);
    *processes = (struct processes){.event = event, .options = *options};
    int r = timer_add(&processes->timer, event, TIMER_EXACT_NS, SD_EVENT_PRIORITY_NORMAL, on_timer,
                      processes);
    if (r < 0) {
        processes_free(processes);
        return r;
    }
    *ret = processes;
    return 0;
}

void processes_free(struct processes *processes) {
    if (!processes)
        return;
    TABLE_FOREACH(entry, &processes->by_hash) {
        process_free(entry->pointer);
    }
    table_clear(&processes->by_hash);
    VECTOR_FREE(&processes->busy);
    timer_remove(&processes->timer);
    free(processes);
}
