#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "client/analysis/weights.h"
#include "client/render/status/status.h"
#include "client/render/terminal.h"
#include "client/render/time_text.h"
#include "profile/profile.h"

#define GAPS_SHOWN 5

static int64_t integer_at(struct json_object *status, const char *path) {
    return json_object_get_int64(json_at(status, path));
}

static double real_at(struct json_object *status, const char *path) {
    return json_object_get_double(json_at(status, path));
}

static struct unit_text seconds_at(struct json_object *status, const char *path) {
    return duration_text((int64_t)(real_at(status, path) * NS_PER_S));
}

static struct unit_text size_at(struct json_object *status, const char *path) {
    return size_text(integer_at(status, path));
}

static void print_string(struct json_object *string) {
    style_print_name(STYLE_PLAIN, json_object_get_string(string) ?: "");
}

static void print_label(enum style style, const char *label) {
    style_printf(style, "  %-10s", label);
}

static void print_headline(struct json_object *status) {
    if (!json_at(status, "/pid")) {
        fputs("A store, read without a daemon\n", stdout);
        return;
    }
    bool recording = integer_at(status, "/recording"), ready = integer_at(status, "/ready");
    bool storing = !json_at(status, "/store/last_error");
    fputs("lookbackd ", stdout);
    print_string(json_at(status, "/version"));
    style_printf(recording && ready && storing ? STYLE_GREEN : STYLE_RED, " is %s",
                 !ready       ? "starting"
                 : !recording ? "not recording"
                 : storing    ? "recording"
                              : "recording, but cannot store");
    printf(" (pid %" PRId64 ", up %s)\n", integer_at(status, "/pid"),
           seconds_at(status, "/uptime_s").text);

    print_label(STYLE_BOLD, "scope");
    print_string(json_at(status, "/scope"));
    putchar('\n');
    print_label(STYLE_BOLD, "sampling");
    printf("%" PRId64 " Hz on %" PRId64 " CPUs, in windows of %s; waits under %s are sampled\n",
           integer_at(status, "/frequency_hz"), integer_at(status, "/cpus"),
           seconds_at(status, "/window_s").text,
           duration_text(integer_at(status, "/wait_threshold_us") * NS_PER_US).text);
}

static struct span span_of(struct json_object *object) {
    return (struct span){integer_at(object, "/start_ns"), integer_at(object, "/end_ns")};
}

static void print_span(struct span span) {
    printf("%s (%s)\n", span_text(span).text, duration_text(span.end_ns - span.start_ns).text);
}

static size_t array_length(struct json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static void print_range(struct json_object *store) {
    print_label(STYLE_BOLD, "holds");
    if (span_of(store).end_ns)
        print_span(span_of(store));
    else
        puts("no finished window yet");

    struct json_object *gaps = json_at(store, "/gaps");
    size_t count = array_length(gaps), first = count - MIN(count, GAPS_SHOWN);
    if (first) {
        print_label(STYLE_YELLOW, "gaps");
        printf("%zu earlier ones, and:\n", first);
    }
    for (size_t i = first; i < count; i++) {
        print_label(STYLE_YELLOW, "gap");
        print_span(span_of(json_object_array_get_idx(gaps, i)));
    }
}

static void print_times(struct json_object *store) {
    struct span timed = {integer_at(store, "/times_start_ns"), span_of(store).end_ns};
    if (!timed.end_ns || !json_at(store, "/times_start_ns"))
        return;
    print_label(STYLE_BOLD, "times");
    if (!timed.start_ns)
        puts("none: it has only sums");
    else if (timed.start_ns <= span_of(store).start_ns)
        puts("for all that it holds");
    else
        print_span(timed);
}

static void print_store(struct json_object *store) {
    print_range(store);
    print_times(store);
    print_label(STYLE_BOLD, "size");
    fputs(size_at(store, "/bytes").text, stdout);
    if (json_at(store, "/max_bytes"))
        printf(" of %s", size_at(store, "/max_bytes").text);
    printf(", %" PRId64 " files in ", integer_at(store, "/files"));
    print_string(json_at(store, "/dir"));
    putchar('\n');

    if (real_at(store, "/reach_s") > 0) {
        print_label(STYLE_BOLD, "reach");
        printf("%s at this rate, limited by %s\n", seconds_at(store, "/reach_s").text,
               real_at(store, "/reach_s") < real_at(store, "/retain_s") ? "max-size" : "retain");
    }
    if (integer_at(store, "/bad_files")) {
        print_label(STYLE_RED, "damage");
        printf("unreadable files: %" PRId64 "\n", integer_at(store, "/bad_files"));
    }
    if (integer_at(store, "/write_errors") || integer_at(store, "/windows_dropped") ||
        json_at(store, "/last_error")) {
        print_label(STYLE_RED, "writing");
        printf("%" PRId64 " errors, %" PRId64 " windows waiting, %" PRId64 " dropped",
               integer_at(store, "/write_errors"), integer_at(store, "/windows_queued"),
               integer_at(store, "/windows_dropped"));
        fputs(json_object_get_string_len(json_at(store, "/last_error")) ? ": " : "", stdout);
        print_string(json_at(store, "/last_error"));
        putchar('\n');
    }
}

static void print_cost(struct json_object *cost) {
    if (!cost)
        return;
    print_label(STYLE_BOLD, "cost");
    printf("%.2f%% of the CPUs%s; %s resident, %s in BPF maps\n", real_at(cost, "/cpu_percent"),
           json_at(cost, "/bpf_cpu_us") ? "" : " (without BPF: kernel.bpf_stats_enabled is 0)",
           size_at(cost, "/resident_bytes").text, size_at(cost, "/map_bytes").text);
}

static void print_weights(struct json_object *status) {
    struct json_object *recorded = json_at(status, "/recorded"), *lost = json_at(status, "/lost");
    if (!recorded)
        return;
    print_label(STYLE_BOLD, "recorded");
    const char *before = "";
    KIND_FOREACH(kind) {
        AUTO_FREE char *path = xasprintf("/%s", kind_status_key(kind).text);
        int64_t weight = integer_at(recorded, path);
        if (!weight && (kind == KIND_GOROUTINES || !json_at(recorded, path)))
            continue;
        fputs(before, stdout);
        before = ", ";
        if (kind_is_of_bytes(kind_info(kind)))
            fputs(size_text(weight).text, stdout);
        else if (kind_info(kind)->unit)
            printf("%" PRId64, weight);
        else
            fputs(duration_text(MIN(weight, INT64_MAX / NS_PER_MS) * NS_PER_US).text, stdout);
        printf(" %s", kind_info(kind)->phrase);
        if (integer_at(lost, path))
            style_printf(STYLE_RED, " (%.2g%% lost)",
                         percent_of_real(real_at(lost, path), (double)weight));
    }
    putchar('\n');
}

/* Print "12 name, 3 other name" for the counts that are not zero, but for those whose name has
 * `skip` in it. Returns whether there were any. */
static bool print_counts(struct json_object *counts, const char *before, const char *skip) {
    bool any = false;
    if (!json_object_is_type(counts, json_type_object))
        return false;
    json_object_object_foreach(counts, name, count) {
        if (!json_object_get_int64(count) || (skip && strstr(name, skip)))
            continue;
        printf("%s%" PRId64 " ", any ? ", " : before, json_object_get_int64(count));
        AUTO_FREE char *safe = text_fit(name, TERMINAL_UNLIMITED);
        for (const char *at = safe; *at; at++)
            putchar(*at == '_' ? ' ' : *at);
        any = true;
    }
    return any;
}

static void print_counts_line(const char *label, struct json_object *counts, const char *skip) {
    if (!counts)
        return;
    print_label(STYLE_BOLD, label);
    puts(print_counts(counts, "", skip) ? "" : "none");
}

static void print_stacks(struct json_object *stacks) {
    double all = 0;
    for (int end = 0; end < STACK_END_COUNT; end++)
        all += json_object_get_double(json_object_object_get(stacks, stack_end_names[end]));
    if (all <= 0)
        return;
    const char *whole = stack_end_names[STACK_WHOLE];
    print_label(STYLE_BOLD, "stacks");
    printf("%.1f%% of %.0f are whole",
           percent_of_real(json_object_get_double(json_object_object_get(stacks, whole)), all),
           all);
    print_counts(stacks, "; the rest: ", whole);
    putchar('\n');
}

static void print_runtimes(struct json_object *runtimes) {
    if (!runtimes)
        return;
    print_label(STYLE_BOLD, "runtimes");
    struct json_object *builds = json_at(runtimes, "/builds");
    AUTO_TABLE listed = {0};
    for (size_t i = 0; i < array_length(builds); i++) {
        struct json_object *build = json_object_array_get_idx(builds, i);
        const char *name = json_object_get_string(json_at(build, "/name")) ?: "";
        const char *version = json_object_get_string(json_at(build, "/version")) ?: "";
        /* Each Go program is a build of its own. */
        if (table_insert(&listed, text_hash(version, text_hash(name, 0)))->number++)
            continue;
        fputs(i ? ", " : "", stdout);
        print_string(json_at(build, "/name"));
        fputs(json_at(build, "/version") ? " " : "", stdout);
        print_string(json_at(build, "/version"));
    }
    bool any = print_counts(runtimes, array_length(builds) ? "; " : "", "_bytes");
    puts(any || array_length(builds) ? "" : "none");
}

void status_print_text(struct json_object *status) {
    print_headline(status);
    print_store(json_at(status, "/store"));
    print_cost(json_at(status, "/cost"));
    print_weights(status);
    print_counts_line("losses", json_at(status, "/losses"), NULL);
    print_stacks(json_at(status, "/stacks"));
    print_counts_line("files", json_at(status, "/files"), "_bytes");
    if (json_at(status, "/files")) {
        print_label(STYLE_BOLD, "tables");
        printf("%s of at most %s for unwinding; %s cached on disk\n",
               size_at(status, "/files/table_bytes").text,
               size_at(status, "/files/table_capacity_bytes").text,
               size_at(status, "/files/cache_bytes").text);
    }
    print_runtimes(json_at(status, "/runtimes"));

    struct json_object *warnings = json_at(status, "/warnings");
    for (size_t i = 0; i < array_length(warnings); i++) {
        print_label(STYLE_YELLOW, "warning");
        print_string(json_object_array_get_idx(warnings, i));
        putchar('\n');
    }
}
