/* The processes that have a runtime or JIT code: when each is inspected, and what was found. */
#include "runtimes/internal.h"

#include <errno.h>
#include <signal.h>

#include "base/backoff.h"
#include "base/log.h"
#include "runtimes/inspection.h"

#define INSPECTIONS_MAX 4
#define IDLE_WINDOWS 2

/* An inspection costs a fork, too much for a process that ends sooner than this. */
#define FIRST_INSPECTION_NS (50 * NS_PER_MS)
/* After an inspection that failed, or that found no map where none is expected. */
#define BACKOFF_FIRST_NS (NS_PER_S / 2)
#define BACKOFF_MAX_NS (256 * BACKOFF_FIRST_NS)

/* After a layout could not be read. A runtime that is starting soon has it. */
#define LAYOUT_BACKOFF_FIRST_NS (10 * NS_PER_MS)
#define LAYOUT_TRIES_AWAITED 6
#define LAYOUT_PATIENCE_NS (30 * NS_PER_S) /* after which its code is walked as any JIT's */

/* A private /tmp, which would vanish with its process, is held open until the process has ended and
 * its map has been read once more. Each takes two descriptors. */
#define HELD_TMP_MAX 256

/* A map is stale if it fails to name at least this many recent samples, and more than one in this
 * many. */
#define STALE_SAMPLES 10

struct instance {
    struct expiry expiry;
    struct runtimes *runtimes;
    struct jit_process identity;
    int64_t started_ns;
    uint64_t process, base;
    uint32_t build;                /* or 0 */
    const struct runtime *runtime; /* of that */
    struct runtime_report report;
    struct backoff layout_backoff;
    int64_t layout_failed_ns; /* when it first could not be read; or 0 */
    struct command command;
    bool command_is_read, has_jit_code;

    int64_t wanted_ns;     /* the drain for which an inspection is queued; or 0 */
    int64_t inspecting_ns; /* the same for the inspection in progress */
    struct inspection *inspection;
    bool is_busy, inspected;
    bool exited;   /* the process has */
    bool is_final; /* its last inspection, after the exit, has begun */
    struct backoff backoff;

    int tmp_fd;
    sd_event_source *exit; /* while `tmp_fd` is held and the process lives */
    struct jit_stamp stamp;
    struct perf_map map; /* borrowed from `cached` */
    struct cached *cached;
    uint64_t jit_samples, unnamed_samples;
};

const struct runtime *instance_runtime(const struct instance *instance) {
    return instance->runtime;
}

static bool instance_expects_map(const struct instance *instance) {
    return *instance->report.problem && instance->runtime->describe_jit_code;
}

static bool instance_wants_map(const struct instance *instance) {
    return instance->has_jit_code || instance_expects_map(instance);
}

/* Inspections */

static void instance_request_inspection(struct instance *instance, int64_t drained_ns) {
    if (instance->is_final || instance->wanted_ns)
        return;
    if (!instance->is_busy)
        VECTOR_PUSH(&instance->runtimes->busy, instance);
    instance->is_busy = true;
    instance->wanted_ns = drained_ns ?: 1;
    timer_arm(&instance->runtimes->timer, 0);
}

static void instance_release_tmp(struct instance *instance) {
    instance->exit = sd_event_source_disable_unref(instance->exit);
    instance->runtimes->held_tmp_fds -= instance->tmp_fd >= 0;
    fd_cleanup(&instance->tmp_fd);
}

static int on_process_exit(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                           void *context) {
    struct instance *instance = context;
    instance->exit = sd_event_source_disable_unref(instance->exit);
    instance->exited = true;
    instance_request_inspection(instance, instance->started_ns);
    return 0;
}

static void instance_hold_tmp(struct instance *instance, int found_fd) {
    AUTO_CLOSE int tmp_fd = found_fd;
    struct runtimes *runtimes = instance->runtimes;
    if (tmp_fd < 0 || instance->is_final || runtimes->held_tmp_fds == HELD_TMP_MAX)
        return;
    instance->tmp_fd = MOVE_FD(tmp_fd);
    runtimes->held_tmp_fds++;
    int r = event_watch_exit(runtimes->event, &instance->exit, instance->identity.pid,
                             on_process_exit, instance);
    if (r == -ESRCH)
        on_process_exit(NULL, -1, 0, instance);
    else if (r < 0)
        instance_release_tmp(instance);
}

/* Tell the kernel how to walk the process's generated code. */
static void instance_set_report(struct instance *instance, const struct runtime_report *report) {
    instance->report = *report;
    instance->report.entry.base = instance->base;
    if (!walker_steps(instance->runtime->walker) || report->entry.is_pending)
        return;
    const struct runtimes_options *options = &instance->runtimes->options;
    capture_set_runtime(options->capture, instance->process, &instance->report.entry);
    options->became_walkable(options->context, instance->identity.pid);
}

/* Others of its build and user go by a process's layout until theirs has been read. */
static void instance_note_layout(struct instance *instance, const struct inspected_layout *layout) {
    struct runtimes *runtimes = instance->runtimes;
    if (layout->error) {
        backoff_fail(&instance->layout_backoff, LAYOUT_BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
        instance_request_inspection(instance, instance->started_ns);
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        instance->layout_failed_ns = instance->layout_failed_ns ?: now;
        if (!*instance->report.problem && now >= instance->layout_failed_ns + LAYOUT_PATIENCE_NS) {
            snprintf(instance->report.problem, sizeof(instance->report.problem),
                     "its tables could not be read: %s",
                     layout->error == -EAGAIN ? "they show no running VM"
                                              : strerror(-layout->error));
            capture_set_runtime(runtimes->options.capture, instance->process,
                                &(struct runtime_entry){0});
        }
        return;
    }
    instance->layout_backoff = (struct backoff){0};
    instance_set_report(instance, &layout->report);
    struct known_build *known = &runtimes->builds.by_number[instance->build];
    if (known->build.runtime == instance->runtime) {
        known->report = layout->report;
        known->report.entry.lender = instance->identity.uid + 1ULL;
        if (!*known->report.problem)
            capture_set_runtime(runtimes->options.capture, instance->build, &known->report.entry);
    }
    if (instance_expects_map(instance))
        instance_request_inspection(instance, instance->started_ns);
}

static void on_inspected(void *context, const struct inspection_result *result) {
    struct instance *instance = context;
    struct runtimes *runtimes = instance->runtimes;
    if (result->command.script[0])
        instance->command = result->command;
    if (result->map.bytes) {
        cached_free(instance->cached);
        instance->map = result->map;
        instance->cached = cache_keep(runtimes->options.cache, CACHE_NAMELESS, result->map.bytes,
                                      result->map.size);
        instance->map.residency = cached_residency(instance->cached);
        instance->stamp = result->stamp;
        instance->jit_samples = instance->unnamed_samples = 0;
    }
    if (instance->map.bytes || instance_expects_map(instance))
        instance_hold_tmp(instance, result->tmp_fd);
    else
        fd_cleanup(&(int){result->tmp_fd});

    if (result->error) {
        log_line(LOG_DEBUG, result->error, "cannot look at process %d", instance->identity.pid);
        runtimes->failed_inspections++;
    }
    if (result->error ||
        (instance->has_jit_code && !instance->map.bytes && !instance_expects_map(instance)))
        backoff_fail(&instance->backoff, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    else
        instance->backoff.failures = 0;
    if (instance->report.entry.is_pending)
        instance_note_layout(instance, &result->layout);
    instance->inspected = true;
    inspection_free(MOVE(instance->inspection));
    runtimes->inspections--;
    timer_arm(&runtimes->timer, 0);
}

static void instance_inspect(struct instance *instance) {
    struct runtimes *runtimes = instance->runtimes;
    instance->inspecting_ns = instance->wanted_ns;
    instance->wanted_ns = 0;
    instance->is_final =
        instance->exited || (kill(instance->identity.pid, 0) < 0 && errno == ESRCH);
    bool may_have_map =
        instance->inspected ? instance_wants_map(instance) : instance_expects_map(instance);
    if (instance->is_final && !may_have_map)
        return;

    const struct runtime_build *build = &runtimes->builds.by_number[instance->build].build;
    struct inspection_request request = {
        .process = instance->identity,
        .runtime = instance->command_is_read ? NULL : instance_runtime(instance),
        .pending =
            instance->report.entry.is_pending && build->report.entry.is_pending ? build : NULL,
        .base = instance->base,
        .wants_map = instance_wants_map(instance),
        .tmp_fd = instance->tmp_fd,
        .stamp = instance->stamp,
        .previous = &instance->map,
    };
    cached_set_inherited(instance->cached, true);
    int error =
        inspection_start(runtimes->event, &request, on_inspected, instance, &instance->inspection);
    cached_set_inherited(instance->cached, false);
    if (error < 0) {
        runtimes->failed_inspections++;
        backoff_fail(&instance->backoff, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
        if (request.pending)
            instance_note_layout(instance, &(struct inspected_layout){.error = error});
    } else {
        runtimes->inspections++;
        instance->command_is_read |= request.runtime != NULL;
    }
    /* The last close of a mount can block, so it is left to the child. */
    if (instance->is_final)
        instance_release_tmp(instance);
}

void instances_dispatch(void *context) {
    struct runtimes *runtimes = context;
    int64_t now = clock_ns(CLOCK_MONOTONIC), next_ns = TIMER_NEVER;
    VECTOR_FOREACH(item, &runtimes->busy) {
        struct instance *instance = *item;
        int64_t due_ns =
            MAX(instance->started_ns + FIRST_INSPECTION_NS, instance->layout_backoff.until_ns);
        if (instance->wanted_ns && due_ns > now)
            next_ns = MIN(next_ns, due_ns);
        else if (instance->wanted_ns && !instance->inspection &&
                 runtimes->inspections < INSPECTIONS_MAX)
            instance_inspect(instance);
        instance->is_busy = instance->wanted_ns || instance->inspection;
    }
    VECTOR_RETAIN(item, &runtimes->busy, (*item)->is_busy);
    timer_arm(&runtimes->timer, next_ns);
    runtimes->options.settled(runtimes->options.context);
}

/* Of two runtimes in a process, the one that generates code needs to be known, and else the one
 * that has a walker. */
static int runtime_rank(const struct runtime *runtime) {
    return (runtime->walker != WALKER_NONE) + walker_steps(runtime->walker);
}

void runtimes_add_instance(struct runtimes *runtimes, const struct process_event *event) {
    struct instance *instance = table_pointer(&runtimes->instances, event->process);
    if (!instance && runtimes->instances.count == RUNTIME_PROCESSES_MAX)
        return;
    if (!instance) {
        instance = table_insert(&runtimes->instances, event->process)->pointer =
            NEW(struct instance);
        int64_t started_ns = (int64_t)event->started;
        *instance = (struct instance){.runtimes = runtimes,
                                      .process = event->process,
                                      .started_ns = started_ns,
                                      .tmp_fd = -1};
        instance->identity = (struct jit_process){
            .pid = (pid_t)event->pid,
            .namespace_pid = (pid_t)event->namespace_pid,
            .uid = event->uid,
            .started_ns = clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - started_ns),
        };
    }
    expiry_touch(&instance->expiry, runtimes->options.clock);
    bool wanted_map = instance_wants_map(instance);
    instance->has_jit_code |= !!(event->traits & PROCESS_HAS_JIT_CODE);
    const struct runtime *runtime = builds_runtime(&runtimes->builds, event->build);
    if (runtime &&
        (!instance->runtime || runtime_rank(runtime) > runtime_rank(instance->runtime))) {
        struct known_build *known = &runtimes->builds.by_number[event->build];
        known->processes++;
        instance->runtime = runtime;
        instance->build = event->build;
        instance->base = event->base;
        instance->has_jit_code |= runtime->may_have_perf_map;
        instance_set_report(instance, &known->build.report);
        instance->backoff = (struct backoff){0};
    } else if (instance_wants_map(instance) == wanted_map) {
        return;
    }
    if (instance_wants_map(instance) || instance->report.entry.is_pending ||
        (instance->runtime && instance->runtime->script))
        instance_request_inspection(instance, instance->started_ns);
}

/* A runtime that is slow to start may have become ready since the last try. */
static void instance_await_another_try(struct instance *instance) {
    if (*instance->report.problem || instance->layout_backoff.failures < LAYOUT_TRIES_AWAITED)
        return;
    instance->layout_backoff = (struct backoff){.failures = LAYOUT_TRIES_AWAITED - 1};
    timer_arm(&instance->runtimes->timer, 0);
}

void runtimes_refresh(struct runtimes *runtimes, int64_t drained_ns) {
    TABLE_FOREACH(entry, &runtimes->instances) {
        struct instance *instance = entry->pointer;
        instance_await_another_try(instance);
        if (instance_wants_map(instance) && instance->backoff.until_ns <= drained_ns &&
            !instance->expiry.retired)
            instance_request_inspection(instance, drained_ns);
    }
}

/* No window waits for a process whose last two inspections failed or found nothing. */
bool runtimes_pending_since(const struct runtimes *runtimes, int64_t drained_ns) {
    VECTOR_FOREACH(item, &runtimes->busy) {
        const struct instance *instance = *item;
        int64_t since_ns = instance->inspection ? instance->inspecting_ns : instance->wanted_ns;
        if (since_ns && since_ns <= drained_ns && instance->backoff.failures < 2 &&
            instance->layout_backoff.failures < LAYOUT_TRIES_AWAITED)
            return true;
    }
    return false;
}

bool runtimes_await_layout(const struct runtimes *runtimes) {
    VECTOR_FOREACH(item, &runtimes->busy)
        if ((*item)->report.entry.is_pending &&
            (*item)->layout_backoff.failures < LAYOUT_TRIES_AWAITED)
            return true;
    return false;
}

/* What is known */

const struct instance *runtimes_find_instance(struct runtimes *runtimes, uint64_t process) {
    struct instance *instance = table_pointer(&runtimes->instances, process);
    if (instance)
        expiry_touch(&instance->expiry, runtimes->options.clock);
    return instance;
}

void runtimes_note_samples(struct runtimes *runtimes, uint64_t process, const uint64_t *frames,
                           size_t depth, uint64_t samples) {
    struct instance *instance = table_pointer(&runtimes->instances, process);
    for (size_t i = 0; instance && i < depth; i++)
        if (frame_tag(frames[i]) == TAG_JIT) {
            instance->jit_samples += samples;
            if (!perf_map_name_at(&instance->map, frame_rest(frames[i])))
                instance->unnamed_samples += samples;
            return;
        }
}

const char *instance_script(const struct instance *instance) {
    return instance->command.script;
}

char *instance_hint(const struct instance *instance) {
    const struct runtime *runtime = instance_runtime(instance);
    if (!*instance->report.problem)
        return NULL;
    return runtime->hint(&(struct process_facts){
        .pid = instance->identity.pid,
        .runtime = runtime,
        .report = &instance->report,
        .has_perf_map = instance->map.bytes,
        .perf_map_is_stale = instance->unnamed_samples >= STALE_SAMPLES &&
                             instance->unnamed_samples * STALE_SAMPLES > instance->jit_samples,
    });
}

bool instance_describe_jit_code(const struct instance *instance, uint64_t address,
                                struct source_function *ret) {
    const char *entry = perf_map_name_at(&instance->map, address);
    if (entry && instance->runtime && instance->runtime->describe_jit_code)
        instance_runtime(instance)->describe_jit_code(entry, ret);
    else if (entry)
        *ret = (struct source_function){.name = xstrdup(entry)};
    return entry;
}

/* Lifetime */

static void instance_free(void *pointer) {
    struct instance *instance = pointer;
    if (instance->runtime)
        capture_remove_runtime(instance->runtimes->options.capture, instance->process);
    inspection_free(instance->inspection);
    instance_release_tmp(instance);
    cached_free(instance->cached);
    free(instance);
}

static bool keep_instance(struct table_entry *entry, void *context) {
    struct runtimes *runtimes = context;
    struct instance *instance = entry->pointer;
    perf_map_trim(&instance->map);
    instance->jit_samples -= instance->jit_samples / 4;
    instance->unnamed_samples -= (instance->unnamed_samples + 3) / 4;
    enum expiry_step step =
        expiry_advance(&instance->expiry, runtimes->options.clock, IDLE_WINDOWS);
    for (uint64_t traits = 1; step == EXPIRY_RETIRE && traits <= PROCESS_TRAITS_ALL; traits++)
        capture_forget_hash(runtimes->options.capture, entry->key ^ traits);
    return step != EXPIRY_FREE || instance->is_busy;
}

void instances_expire(struct runtimes *runtimes) {
    table_retain(&runtimes->instances, keep_instance, runtimes, instance_free);
}

void instances_count_perf_maps(const struct runtimes *runtimes, struct runtimes_status *status) {
    TABLE_FOREACH(entry, &runtimes->instances) {
        const struct instance *instance = entry->pointer;
        status->perf_maps += instance->map.size > 0;
        status->perf_map_bytes += instance->map.size;
    }
}

void instances_clear(struct runtimes *runtimes) {
    TABLE_FOREACH(entry, &runtimes->instances)
        instance_free(entry->pointer);
    table_clear(&runtimes->instances);
    VECTOR_FREE(&runtimes->busy);
}
