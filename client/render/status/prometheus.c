#include <string.h>

#include "client/render/status/status.h"
#include "profile/kinds.h"

struct metric {
    const char *path; /* in the status document */
    const char *name; /* after "lookback_"; a counter's ends in _total */
    double divisor;   /* to the base unit */
    const char *help; /* NULL for another series of the row above */
    /* For a number, its label in full, or NULL. For an object, the label that its keys go in. */
    const char *label;
};

static const struct metric metrics[] = {
    {"/ready", "ready", 1, "Whether the daemon has finished starting.", NULL},
    {"/recording", "recording", 1, "Whether the daemon is recording.", NULL},
    {"/storing", "storing", 1, "Whether windows reach the disk.", NULL},
    {"/uptime_s", "uptime_seconds", 1, "Time since the daemon started.", NULL},
    {"/frequency_hz", "frequency_hertz", 1, "Samples a second on each CPU.", NULL},
    {"/wait_threshold_us", "wait_threshold_seconds", 1e6, "Shorter waits are sampled.", NULL},
    {"/store/start_ns", "store_start_timestamp_seconds", 1e9, "Start of the oldest window.", NULL},
    {"/store/end_ns", "store_end_timestamp_seconds", 1e9, "End of the newest window.", NULL},
    {"/store/times_start_ns", "store_times_start_timestamp_seconds", 1e9,
     "From when every sample and wait has its own time.", NULL},
    {"/store/bytes", "store_bytes", 1, "Size of the store.", NULL},
    {"/store/max_bytes", "store_max_bytes", 1, "Limit on the size of the store.", NULL},
    {"/store/retain_s", "store_retain_seconds", 1, "Limit on the age of a window.", NULL},
    {"/store/reach_s", "store_reach_seconds", 1, "History that fits at this rate.", NULL},
    {"/store/files", "store_files", 1, "Files in the store.", NULL},
    {"/store/bad_files", "store_bad_files", 1, "Files that cannot be read.", NULL},
    {"/store/gaps", "store_gaps", 1, "Gaps in the history.", NULL},
    {"/store/windows_written", "windows_written_total", 1, "Windows written.", NULL},
    {"/store/windows_queued", "windows_queued", 1, "Windows waiting for the disk.", NULL},
    {"/store/windows_dropped", "windows_dropped_total", 1, "Windows never written.", NULL},
    {"/store/write_errors", "write_errors_total", 1, "Failed writes to the store.", NULL},
    {"/cost/daemon_cpu_us", "own_cpu_seconds_total", 1e6, "CPU time used.", "part=\"daemon\""},
    {"/cost/children_cpu_us", "own_cpu_seconds_total", 1e6, NULL, "part=\"children\""},
    {"/cost/bpf_cpu_us", "own_cpu_seconds_total", 1e6, NULL, "part=\"bpf\""},
    {"/cost/resident_bytes", "resident_bytes", 1, "Resident memory of the daemon.", NULL},
    {"/cost/map_bytes", "map_bytes", 1, "Memory in BPF maps.", NULL},
    /* These two have no divisor: each stands for the metrics of all kinds. */
    {"/recorded", "recorded", 0, NULL, NULL},
    {"/lost", "lost", 0, NULL, NULL},
    {"/losses", "losses_total", 1, "Events that lost data, by cause.", "cause"},
    {"/stacks", "stacks_total", 1, "User stacks walked, by how the walk ended.", "end"},
    {"/interruptions/longest_drain_delay_s", "drain_delay_max_seconds", 1,
     "The most that a drain of the kernel's counts was late.", NULL},
    {"/interruptions/stalls", "interruptions_total", 1, "Disturbances from outside, by cause.",
     "cause=\"stall\""},
    {"/interruptions/suspends", "interruptions_total", 1, NULL, "cause=\"suspend\""},
    {"/interruptions/clock_steps", "interruptions_total", 1, NULL, "cause=\"clock_step\""},
    {"/files/known", "binaries_known", 1, "Executable files known.", NULL},
    {"/files/pending", "binaries_pending", 1, "Executable files waiting to be read.", NULL},
    {"/files/indexed", "binaries_total", 1, "Executable files, by result.", "result=\"indexed\""},
    {"/files/from_cache", "binaries_total", 1, NULL, "result=\"from_cache\""},
    {"/files/unreachable", "binaries_total", 1, NULL, "result=\"unreachable\""},
    {"/files/unreadable", "binaries_total", 1, NULL, "result=\"unreadable\""},
    {"/files/abandoned", "binaries_total", 1, NULL, "result=\"abandoned\""},
    {"/files/evicted", "unwind_tables_evicted_total", 1, "Tables that gave way to others.", NULL},
    {"/files/scans", "process_scans_total", 1, "Execs of programs that were not known.", NULL},
    {"/files/table_bytes", "unwind_table_bytes", 1, "Unwind tables loaded.", NULL},
    {"/files/table_memory_bytes", "unwind_table_memory_bytes", 1, "Memory taken for them.", NULL},
    {"/files/table_capacity_bytes", "unwind_table_capacity_bytes", 1, "Limit on that.", NULL},
    {"/files/cache_bytes", "cache_bytes", 1, "Size of the cache of indexed files.", NULL},
    {"/runtimes/builds", "runtime_builds", 1, "Builds of language runtimes met.", NULL},
    {"/runtimes/functions", "runtime_functions", 1, "Interpreted functions known.", NULL},
    {"/runtimes/functions_dropped", "runtime_functions_dropped_total", 1,
     "Times that there was no room for an interpreted function.", NULL},
    {"/runtimes/perf_maps", "perf_maps", 1, "Perf maps held.", NULL},
    {"/runtimes/perf_map_bytes", "perf_map_bytes", 1, "Size of the perf maps held.", NULL},
    {"/runtimes/failed_reads", "runtime_failed_reads_total", 1,
     "Command lines and perf maps that could not be read.", NULL},
    {"/warnings", "warnings", 1, "Warnings that status shows.", NULL},
};

static void print_value(const struct metric *metric, struct json_object *value) {
    double number = json_object_is_type(value, json_type_array)
                        ? (double)json_object_array_length(value)
                        : json_object_get_double(value);
    printf(" %.15g\n", number / metric->divisor);
}

static void print_members(const struct metric *metric, struct json_object *object) {
    json_object_object_foreach(object, key, value) {
        printf("lookback_%s{%s=\"", metric->name, metric->label);
        for (const char *at = key; *at; at++)
            putchar(strchr("\"\\\n", *at) ? '_' : *at);
        fputs("\"}", stdout);
        print_value(metric, value);
    }
}

static void print_metric(const struct metric *metric, struct json_object *status) {
    struct json_object *value = json_at(status, metric->path);
    if (!value)
        return;
    if (metric->help)
        printf("# HELP lookback_%s %s\n# TYPE lookback_%s %s\n", metric->name, metric->help,
               metric->name, strstr(metric->name, "_total") ? "counter" : "gauge");
    if (json_object_is_type(value, json_type_object)) {
        print_members(metric, value);
        return;
    }
    printf("lookback_%s", metric->name);
    if (metric->label)
        printf("{%s}", metric->label);
    print_value(metric, value);
}

/* The times of threads add up, and are one metric with a label for the kind, which comes first.
 * Each other kind has its own. */
static void print_weights(const struct metric *family, bool times, struct json_object *status) {
    SERVICE_KIND_FOREACH(id) {
        const struct kind_info *kind = kind_info(id);
        if (times != !!(kind->parts & PARTS_WALL))
            continue;
        const char *outcome = strcmp(family->name, "lost") != 0 ? "recorded"
                              : times                           ? "without its stack"
                                                                : "without their stack";
        AUTO_FREE char *path = xasprintf("%s/%s", family->path, kind_status_key(id).text);
        AUTO_FREE char *name = xasprintf("%s%s%s%s_total", family->name, times ? "" : "_",
                                         times ? "" : kind->name, kind->unit ? "" : "_seconds");
        AUTO_FREE char *help = xasprintf("%s %s.", times ? "Thread time" : kind->title, outcome);
        AUTO_FREE char *label = times ? xasprintf("kind=\"%s\"", kind->name) : NULL;
        print_metric(
            &(struct metric){path, name, kind->unit ? 1 : 1e6, times && id ? NULL : help, label},
            status);
    }
}

void status_print_prometheus(struct json_object *status) {
    for (const struct metric *metric = metrics; metric < metrics + LENGTH(metrics); metric++) {
        if (metric->divisor) {
            print_metric(metric, status);
        } else {
            print_weights(metric, true, status);
            print_weights(metric, false, status);
        }
    }
}
