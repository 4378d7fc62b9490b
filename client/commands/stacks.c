#include "base/log.h"
#include "client/analysis/waits/holder.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/time_text.h"
#include "client/render/waits/waits.h"

#define DETAIL (DETAIL_THREADS | DETAIL_STACKS | DETAIL_WAKERS | DETAIL_TARGETS)

static void describe_dump(const struct thread_dump *dump, size_t all_threads, bool stored) {
    fflush(stdout);
    size_t count = dump->thread_count;
    if (!dump->time_ns && stored)
        log_info("the store is empty");
    else if (!count && all_threads)
        log_info("nothing matches the selection among %zu threads at %s", all_threads,
                 time_text(dump->time_ns).text);
    else
        log_info("%zu thread%s %s %s", count, count == 1 ? "" : "s",
                 stored ? "waiting at the store's end," : "at", time_text(dump->time_ns).text);
}

/* A store has only sums for the idle ones, so its last window is averaged. */
static void add_goroutines(struct thread_dump *dump, struct dataset *dataset,
                           const struct query *asked, bool stored) {
    struct query query = QUERY_WITH(asked, .parts = 1U << KIND_GOROUTINES);
    struct query unfiltered = QUERY_WITH(&query, .drop_filters = FILTERS_ALL);
    struct span last = {stored ? dump->time_ns - NS_PER_S / 10 : dataset->held.start_ns,
                        dump->time_ns};
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *everyone = dataset_read(dataset, &unfiltered, last, HOLDER_DETAIL, &coverage);
    AUTO(profile) *selected = query_select(&query, everyone, SPAN_ALL_TIME, DETAIL_ALL);
    dump->goroutines = goroutine_groups_of(everyone, selected, coverage.recorded_ns, &dump->arena);
}

static int stacks_run(const struct query *asked) {
    if (query_require_waits(asked) < 0)
        return ERROR_USAGE;
    struct query query = QUERY_WITH(asked, .parts = PARTS_WALL);
    bool stored = query.source.dirs.count;
    int64_t recording_since_ns = 0;
    AUTO(dataset) *dataset = NULL;
    int error = stored ? dataset_open(&query, DETAIL, &dataset)
                       : dataset_open_threads(&query, &recording_since_ns, &dataset);
    if (error < 0)
        return error;

    int64_t time_ns = dataset->held.end_ns;
    struct span last = {stored ? time_ns - 1 : dataset->held.start_ns, time_ns};
    struct query unfiltered = QUERY_WITH(&query, .drop_filters = FILTERS_ALL);
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *everyone = dataset_read(dataset, &unfiltered, last, DETAIL, &coverage);
    describe_skipped_files(&coverage);
    if (stored)
        profile_keep_waits_at(everyone, time_ns);

    AUTO(profile) *selected = query_select(&query, everyone, SPAN_ALL_TIME, DETAIL_ALL);
    AUTO(thread_dump) *dump = thread_dump_new(everyone, selected, time_ns, recording_since_ns);
    add_goroutines(dump, dataset, &query, stored);
    (query.json ? thread_dump_print_json : thread_dump_print)(dump);
    describe_dump(dump, everyone->samples.count, stored);
    return 0;
}

const struct command stacks_command = {
    .name = "stacks",
    .summary = "Show where each thread is now, who owns its mutex, and deadlocks",
    .details =
        "No thread is stopped or traced. Equal stacks are grouped, and idle ones come last.\n"
        "With --dir, it shows the threads that were waiting when the store ends.\n\n"
        "  lookback stacks -p 1234\n"
        "  lookback stacks -u nginx --no-idle\n",
    .shared = OPTIONS_SOURCE | OPTIONS_THREADS | OPTIONS_STACKS | OPTIONS_JSON,
    .run = stacks_run,
};
