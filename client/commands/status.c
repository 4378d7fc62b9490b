#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/answer.h"
#include "client/render/describe.h"
#include "client/render/status/status.h"

static bool prometheus;

static const struct option_spec options[] = {
    {"prometheus", 0, NULL, option_flag, &prometheus, "print metrics for a textfile collector"},
    {0},
};

/* Read the totals of `parts` in a source up to `until_ns`. */
static int load_stored(const struct query *query, unsigned parts, int64_t until_ns,
                       struct answer **ret) {
    struct range range = {.since_ns = 1, .until_ns = until_ns};
    struct query stored = QUERY_WITH(query, .range = &range, .parts = parts);
    return answer_load(&stored, 0, ret);
}

static void add_gaps(struct json_object *store, const struct answer *stored) {
    struct json_object *gaps = json_add_array(store, "gaps");
    VECTOR_FOREACH(gap, &stored->coverage.gaps)
        json_add_span(json_add_object(gaps, NULL), *gap);
    describe_skipped_files(&stored->coverage);
}

static int ask_daemon(const struct query *query, struct json_object **ret) {
    struct protocol_call call = {.socket = query->source.socket};
    AUTO_JSON *status = NULL;
    int error = protocol_status(&call, &status);
    if (error < 0)
        return daemon_call_failed(&call, error);

    /* Up to the last finished window only, so that asking does not drain the open one. */
    int64_t end_ns = json_object_get_int64(json_at(status, "/store/end_ns"));
    AUTO(answer) *stored = NULL;
    /* To read the store from a disk that hangs would hang us too. */
    bool stalled = json_object_get_double(json_at(status, "/store/stalled_s")) > 0;
    if (end_ns > 0 && !stalled && load_stored(query, 1U << KIND_CPU, end_ns - 1, &stored) == 0)
        add_gaps(json_at(status, "/store"), stored);
    else if (end_ns <= 0 && json_at(status, "/store"))
        json_add_array(json_at(status, "/store"), "gaps");
    *ret = MOVE(status);
    return 0;
}

static void add_size(struct json_object *store, const char *directory) {
    uint64_t bytes = 0, files = 0;
    char *roots[] = {(char *)directory, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F) {
            const char *extension = strrchr(entry->fts_name, '.') ?: "";
            bytes += entry->fts_statp->st_size;
            files += strcmp(extension, ".zst") == 0;
        }
    if (walk)
        fts_close(walk);
    json_add_uint(store, "bytes", bytes);
    json_add_uint(store, "files", files);
}

static void add_weights(struct json_object *status, const struct answer *stored) {
    const struct profile *profile = stored->profile;
    struct json_object *recorded = json_add_object(status, "recorded");
    struct json_object *lost = json_add_object(status, "lost");
    KIND_FOREACH(kind) {
        if (!(query_source_parts(&stored->query) & 1U << kind))
            continue;
        uint64_t all = 0, without_stack = 0;
        VECTOR_FOREACH(sample, &profile->samples)
            all += sample->kind == kind ? sample->total : 0;
        VECTOR_FOREACH(window, &profile->windows)
            without_stack += window->lost[kind];
        json_add_uint(recorded, kind_status_key(kind).text, all);
        json_add_uint(lost, kind_status_key(kind).text, without_stack);
    }
    struct json_object *stacks = json_add_object(status, "stacks");
    for (int end = 0; end < STACK_END_COUNT; end++) {
        uint64_t count = 0;
        VECTOR_FOREACH(window, &profile->windows)
            count += window->stack_ends[end];
        json_add_uint(stacks, stack_end_names[end], count);
    }
}

static int read_directory(const struct query *query, struct json_object **ret) {
    if (query->source.dirs.count > 1)
        return log_refusal(ERROR_USAGE, "status takes one --dir");
    AUTO(answer) *stored = NULL;
    int error = load_stored(query, PARTS_OF_KINDS | PART_COUNTERS, INT64_MAX, &stored);
    if (error < 0)
        return error;

    struct json_object *status = *ret = json_object_new_object();
    struct json_object *store = json_add_object(status, "store");
    json_add_string(store, "dir", query->source.dirs.items[0]);
    json_add_int(store, "start_ns", stored->covered.start_ns);
    json_add_int(store, "end_ns", stored->covered.end_ns);
    int64_t times_start_ns = stored->coverage.untimed_end_ns ?: stored->covered.start_ns;
    json_add_int(store, "times_start_ns",
                 times_start_ns < stored->covered.end_ns ? times_start_ns : 0);
    add_size(store, query->source.dirs.items[0]);
    json_add_uint(store, "bad_files", stored->coverage.skipped.count);
    add_gaps(store, stored);
    add_weights(status, stored);
    return 0;
}

static int check_health(struct json_object *status) {
    if (!json_object_get_boolean(json_at(status, "/ready")) ||
        !json_object_get_boolean(json_at(status, "/recording")))
        return log_refusal(-EAGAIN, "the daemon is not recording");
    const char *problem = json_object_get_string(json_at(status, "/store/last_error"));
    return problem ? log_refusal(-EAGAIN, "the daemon cannot store what it records: %s", problem)
                   : 0;
}

static int status_run(const struct query *query) {
    if (prometheus && query->json)
        return log_refusal(ERROR_USAGE, "choose one of --json and --prometheus");
    AUTO_JSON *status = NULL;
    bool of_daemon = !query->source.dirs.count;
    int error = of_daemon ? ask_daemon(query, &status) : read_directory(query, &status);
    if (prometheus && of_daemon)
        printf("# HELP lookback_up Whether the daemon answered.\n# TYPE lookback_up gauge\n"
               "lookback_up %d\n",
               error == 0);
    if (error < 0)
        return error;

    if (query->json)
        json_print(status);
    else if (prometheus)
        status_print_prometheus(status);
    else
        status_print_text(status);
    fflush(stdout);
    return of_daemon ? check_health(status) : 0;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show whether the daemon is recording, what it holds, and what it costs",
    .details = "Exits with 0 only if the daemon is recording and can store it, or the --dir is "
               "readable.\n",
    .shared = OPTIONS_SOURCE | OPTIONS_JSON,
    .options = options,
    .run = status_run,
};
