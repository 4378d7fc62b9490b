#include "status.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "protocol/json_add.h"

static const char *const loss_names[LOSS_COUNT] = {
    [LOSS_COUNTS_FULL] = "count_map_full", [LOSS_RING_FULL] = "event_ring_full",
    [LOSS_FILES_FULL] = "file_map_full",   [LOSS_NO_TASK_STORAGE] = "no_task_storage",
    [LOSS_STALE_STAMP] = "stale_stamp",    [LOSS_MISSED_RESUME] = "missed_resume",
};

/* Any user can run thousands of builds, and the whole must fit in one reply. */
#define BUILDS_BYTES_MAX (16 * KIB)
#define BUILD_WARNINGS_MAX 8
#define WARNING_PATH_BYTES_MAX 512

static void put_real(struct json_object *object, const char *key, double real) {
    AUTO_FREE char *text = xasprintf("%.3f", real);
    json_add(object, key, json_object_new_double_s(real, text));
}

static void put_seconds(struct json_object *object, const char *key, int64_t ns) {
    put_real(object, key, (double)ns / NS_PER_S);
}

static struct json_object *put_numbers(struct json_object *object, const char *key,
                                       const char *const *names, const uint64_t *numbers,
                                       size_t count) {
    struct json_object *child = json_add_object(object, key);
    for (size_t i = 0; i < count; i++)
        json_add_uint(child, names[i], numbers[i]);
    return child;
}

/* What keeps windows from the disk now, or NULL. */
static const char *store_problem(const struct store_status *store) {
    if (store->stalled_ns)
        return "The disk does not answer";
    return store->write_error ? strerror(-store->write_error) : NULL;
}

static void put_store(struct json_object *object, const struct status_inputs *inputs) {
    const struct store_status *store = &inputs->store;
    json_add_string(object, "dir", inputs->config->state_dir);
    json_add_uint(object, "start_ns", store->start_ns);
    json_add_uint(object, "end_ns", store->end_ns);
    json_add_uint(object, "times_start_ns", store->times_start_ns);
    json_add_uint(object, "bytes", store->bytes);
    json_add_uint(object, "max_bytes", inputs->config->max_size_bytes);
    put_seconds(object, "retain_s", inputs->config->retain_ns);
    put_seconds(object, "reach_s", store->reach_ns);
    json_add_uint(object, "files", store->files);
    json_add_uint(object, "bad_files", store->bad_files);
    json_add_uint(object, "windows_written", store->windows_written);
    json_add_uint(object, "windows_queued", store->windows_queued);
    json_add_uint(object, "windows_dropped", store->windows_dropped);
    json_add_uint(object, "compactions", store->compactions);
    json_add_uint(object, "files_expired", store->files_expired);
    json_add_uint(object, "write_errors", store->write_errors);
    json_add_string(object, "last_error", store_problem(store));
    put_seconds(object, "stalled_s", store->stalled_ns);
}

static uint64_t cpu_time_us(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static uint64_t resident_bytes(void) {
    AUTO_FCLOSE FILE *statm = fopen("/proc/self/statm", "re");
    char line[128];
    const char *resident = statm && fgets(line, sizeof(line), statm) ? strchr(line, ' ') : NULL;
    return resident ? strtoull(resident, NULL, 10) * getpagesize() : 0;
}

static void put_cost(struct json_object *object, const struct status_inputs *inputs,
                     int64_t uptime_ns) {
    uint64_t daemon_us = cpu_time_us(RUSAGE_SELF), children_us = cpu_time_us(RUSAGE_CHILDREN);
    uint64_t bpf_us = inputs->capture.run_ns / NS_PER_US;
    double machine_us = (double)uptime_ns / NS_PER_US * MAX(inputs->capture.cpus, 1);
    put_real(object, "cpu_percent", 100 * (double)(daemon_us + children_us + bpf_us) / machine_us);
    json_add_uint(object, "daemon_cpu_us", daemon_us);
    json_add_uint(object, "children_cpu_us", children_us);
    json_add(object, "bpf_cpu_us", bpf_us ? json_object_new_uint64(bpf_us) : NULL);
    json_add_uint(object, "resident_bytes", resident_bytes());
    json_add_uint(object, "map_bytes",
                  inputs->capture.map_bytes + inputs->recorder.files.table_memory_bytes);
}

static void put_files(struct json_object *object, const struct recorder_status *recorder) {
    const struct mapped_files_status *files = &recorder->files;
    json_add_uint(object, "known", files->images.known);
    json_add_uint(object, "pending", files->images.pending + files->tables_waiting);
    json_add_uint(object, "indexed", files->images.indexed);
    json_add_uint(object, "from_cache", files->images.from_cache);
    json_add_uint(object, "unreachable", files->images.unreachable);
    json_add_uint(object, "unreadable", files->images.unreadable);
    json_add_uint(object, "abandoned", files->images.abandoned);
    json_add_uint(object, "evicted", files->evicted);
    json_add_uint(object, "scans", recorder->scan_requests);
    json_add_uint(object, "table_bytes", files->table_bytes);
    json_add_uint(object, "table_memory_bytes", files->table_memory_bytes);
    json_add_uint(object, "table_capacity_bytes", files->table_capacity_bytes);
    json_add_uint(object, "cache_bytes", files->images.cache_bytes);
}

static void put_interruptions(struct json_object *object, const struct interruptions *all) {
    put_seconds(object, "longest_drain_delay_s", all->longest_delay_ns);
    json_add_uint(object, "stalls", all->stalls.count);
    json_add_uint(object, "suspends", all->suspends.count);
    json_add_uint(object, "clock_steps", all->clock_steps.count);
}

/* From the newest, for `age` below builds->last. */
static const struct known_build *build_by_age(const struct builds *builds, uint32_t age) {
    return &builds->by_number[(builds->newest - 1 + builds->last - age) % builds->last + 1];
}

static void put_builds(struct json_object *list, const struct builds *builds) {
    size_t bytes = 0;
    for (uint32_t age = 0; age < builds->last && bytes < BUILDS_BYTES_MAX; age++) {
        const struct known_build *known = build_by_age(builds, age);
        struct json_object *build = json_add_object(list, NULL);
        json_add_string(build, "name", known->build.runtime->name);
        json_add_string(build, "version", *known->report.version ? known->report.version : NULL);
        json_add_string(build, "file", known->path);
        json_add_string(build, "problem", *known->report.problem ? known->report.problem : NULL);
        json_add_uint(build, "processes", known->processes);
        bytes += strlen(json_object_to_json_string_ext(build, JSON_C_TO_STRING_PLAIN));
    }
}

static void put_runtimes(struct json_object *object, const struct runtimes_status *runtimes) {
    put_builds(json_add_array(object, "builds"), runtimes->builds);
    json_add_uint(object, "functions", runtimes->functions);
    json_add_uint(object, "functions_dropped", runtimes->functions_dropped);
    json_add_uint(object, "perf_maps", runtimes->perf_maps);
    json_add_uint(object, "perf_map_bytes", runtimes->perf_map_bytes);
    json_add_uint(object, "failed_reads", runtimes->failed_inspections);
}

static void put_goroutines(struct json_object *object, const struct goroutines_status *goroutines) {
    json_add_uint(object, "processes", goroutines->processes);
    json_add_uint(object, "readings", goroutines->readings);
    json_add_uint(object, "failed_readings", goroutines->failed_readings);
    json_add_uint(object, "cpu_us", goroutines->cost_ns / NS_PER_US);
}

/* A profiled process chose the text, and a profile makes such names safe. */
static char *safe_name(const char *text) {
    AUTO(profile) *names = profile_new();
    return xstrdup(profile_string(names, profile_add_string(names, text)));
}

static void put_over_share(struct json_object *status, const struct over_shares *all) {
    struct json_object *list = json_add_array(status, "over_share");
    for (const struct over_share *over = all->items; over < all->items + all->count; over++) {
        struct json_object *process = json_add_object(list, NULL);
        AUTO_FREE char *comm = safe_name(over->comm);
        json_add_uint(process, "pid", over->pid);
        json_add_string(process, "comm", comm);
        json_add_uint(process, "stacks_shortened", over->stacks_shortened);
        put_seconds(process, "ago_s", clock_ns(CLOCK_MONOTONIC) - over->last_ns);
    }
}

/* Takes over the sentence. */
static void warn(struct json_object *warnings, char *sentence) {
    json_add_string(warnings, NULL, sentence);
    free(sentence);
}

static void warn_if_recent(struct json_object *warnings, const struct interruption *interruption,
                           const char *what, const char *effect) {
    int64_t age_ns = clock_ns(CLOCK_MONOTONIC) - interruption->noticed_ns;
    if (interruption->count && age_ns < NS_PER_HOUR)
        warn(warnings,
             xasprintf("%s %s, %s ago; %s", what, duration_text(llabs(interruption->last_ns)).text,
                       duration_text(age_ns).text, effect));
}

static void warn_of_interruptions(struct json_object *warnings, const struct interruptions *all) {
    bool back = all->clock_steps.last_ns < 0;
    warn_if_recent(warnings, &all->stalls, "the daemon was held up for",
                   "what the kernel counted meanwhile is in one long window");
    warn_if_recent(warnings, &all->suspends, "the host was suspended for", "that shows as a gap");
    warn_if_recent(warnings, &all->clock_steps,
                   back ? "the clock was set back by" : "the clock was set forward by",
                   "earlier windows keep the times that it showed then");
}

static void warn_of_overdue_file(struct json_object *warnings, const char *path) {
    AUTO_FREE char *name = safe_name(path);
    warn(warnings, xasprintf("%s is slow to index, or its mount does not answer; meanwhile stacks "
                             "end there, without names",
                             name));
}

static void warn_of_over_share(struct json_object *warnings, const struct over_shares *all) {
    for (const struct over_share *over = all->items; over < all->items + all->count; over++) {
        AUTO_FREE char *comm = safe_name(over->comm);
        if (clock_ns(CLOCK_MONOTONIC) - over->last_ns < NS_PER_HOUR)
            warn(warnings,
                 xasprintf("%s[%" PRIu32 "] has had more new stacks than its share of "
                           "max-size holds; %" PRIu64 " were shortened, and show " MARKER_OMITTED,
                           comm, over->pid, over->stacks_shortened));
    }
}

static void warn_of_builds(struct json_object *warnings, const struct builds *builds) {
    AUTO(profile) *names = profile_new();
    for (uint32_t age = 0, count = 0; age < builds->last && count < BUILD_WARNINGS_MAX; age++) {
        const struct known_build *known = build_by_age(builds, age);
        const struct runtime *runtime = known->build.runtime;
        /* Nearly every host runs some Perl, and no other build of it would do better. */
        if (!*known->report.problem || !known->processes || runtime->remedy)
            continue;
        uint32_t path =
            profile_add_bytes(names, known->path, strnlen(known->path, WARNING_PATH_BYTES_MAX));
        warn(warnings,
             xasprintf("%s %s (%s) shows %s: %s", runtime->name, known->report.version,
                       profile_string(names, path), runtime->without_layout ?: "only native frames",
                       known->report.problem));
        count++;
    }
    if (builds->refused)
        warn(warnings,
             xasprintf("%" PRIu64 " builds of runtimes showed only native frames, because "
                       "too many others were in use",
                       builds->refused));
}

static void put_warnings(struct json_object *warnings, const struct status_inputs *inputs) {
    const struct store_status *store = &inputs->store;
    const struct mapped_files_status *files = &inputs->recorder.files;
    if (store_problem(store))
        warn(warnings,
             xasprintf("cannot write to %s: %s; %" PRIu64 " windows wait in memory",
                       inputs->config->state_dir, store_problem(store), store->windows_queued));
    if (store->bad_files)
        warn(warnings, xasprintf("%" PRIu64 " files in the store cannot be read, such as %s",
                                 store->bad_files, store->last_bad_file));
    if (inputs->capture.cgroup_missing)
        warn(warnings, xasprintf("the cgroup %s does not exist; recording resumes when it is made",
                                 inputs->config->cgroup));
    if (!inputs->capture.mappings_trusted)
        warn(warnings, xstrdup("user stacks end in their first file: this version cannot read this "
                               "kernel's mappings"));
    if (files->evicted + files->too_large)
        warn(warnings, xasprintf("unwind tables ran out of space %" PRIu64
                                 " times, and the least used gave way; raise unwind-size from %s",
                                 files->evicted + files->too_large,
                                 size_text(files->table_capacity_bytes).text));
    if (files->overdue_path)
        warn_of_overdue_file(warnings, files->overdue_path);
    if (inputs->capture.losses[LOSS_COUNTS_FULL])
        warn(warnings, xstrdup("the count maps filled, and that weight shows as [lost]; raise "
                               "count-entries"));
    warn_of_over_share(warnings, &inputs->recorder.over_shares);
    warn_of_interruptions(warnings, &inputs->recorder.interruptions);
    warn_of_builds(warnings, inputs->recorder.runtimes.builds);
}

struct json_object *status_to_json(const struct status_inputs *inputs) {
    const struct config *config = inputs->config;
    const struct recorder_status *recorder = &inputs->recorder;
    int64_t uptime_ns = clock_ns(CLOCK_MONOTONIC) - inputs->started_ns;
    struct json_object *status = json_object_new_object();
    json_add_string(status, "version", LOOKBACK_VERSION);
    json_add_bool(status, "ready", recorder->ready);
    bool capturing = inputs->capture.cpus && !inputs->capture.cgroup_missing;
    json_add_bool(status, "recording", !recorder->failing && capturing);
    json_add_bool(status, "storing", !store_problem(&inputs->store));
    json_add_uint(status, "pid", getpid());
    put_seconds(status, "uptime_s", uptime_ns);
    put_seconds(status, "recording_s", clock_ns(CLOCK_MONOTONIC) - recorder->since_ns);
    json_add_string(status, "scope", config->cgroup ?: "host");
    json_add_uint(status, "frequency_hz", config->frequency_hz);
    put_seconds(status, "window_s", config->window_ns);
    json_add_uint(status, "cpus", inputs->capture.cpus);
    json_add_string(status, "resume_hook", inputs->capture.resume_hook);
    json_add_uint(status, "wait_threshold_us", recorder->threshold_us);

    put_store(json_add_object(status, "store"), inputs);
    put_cost(json_add_object(status, "cost"), inputs, uptime_ns);
    struct json_object *recorded = json_add_object(status, "recorded"),
                       *lost = json_add_object(status, "lost");
    SERVICE_KIND_FOREACH(kind) {
        json_add_uint(recorded, kind_status_key(kind).text, recorder->recorded[kind]);
        json_add_uint(lost, kind_status_key(kind).text, recorder->lost[kind]);
    }
    struct json_object *losses =
        put_numbers(status, "losses", loss_names, inputs->capture.losses, LOSS_COUNT);
    json_add_uint(losses, "recursion_miss", inputs->capture.recursion_misses);
    json_add_uint(losses, "reader_abandoned", recorder->readers_abandoned);
    put_numbers(status, "stacks", stack_end_names, recorder->stack_ends, STACK_END_COUNT);
    put_interruptions(json_add_object(status, "interruptions"), &recorder->interruptions);
    put_over_share(status, &recorder->over_shares);
    put_files(json_add_object(status, "files"), recorder);
    put_runtimes(json_add_object(status, "runtimes"), &recorder->runtimes);
    put_goroutines(json_add_object(status, "goroutines"), &recorder->goroutines);
    put_warnings(json_add_array(status, "warnings"), inputs);
    return status;
}
