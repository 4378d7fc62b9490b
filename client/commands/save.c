#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "format/recorded.h"

static const char *output;

static const struct option_spec options[] = {
    {"output", 'o', "DIR", option_string, &output, "where to save; it may hold earlier saves"},
    {0},
};

static int save_run(const struct query *asked) {
    if (!output)
        return log_refusal(ERROR_USAGE, "save needs a folder to write: -o DIR");
    struct query query = QUERY_WITH(asked, .parts = PARTS_ALL);
    AUTO(dataset) *dataset = NULL;
    int error = dataset_open(&query, DETAIL_ALL, &dataset);
    if (error < 0)
        return error;

    AUTO_COVERAGE coverage = {0};
    error = reader_save(dataset->reader, dataset->asked.start_ns, dataset->asked.end_ns, output,
                        &coverage);
    if (error == -EBUSY)
        return log_refusal(error, "a daemon is using %s: save to another folder", output);
    if (!error && query.recorded.count)
        error = recorded_kinds_add(output, &query.recorded);
    if (error < 0)
        return log_errno(error, "cannot save to %s", output);
    describe_skipped_files(&coverage);
    if (coverage.windows)
        describe_coverage("saved the whole windows from ", &coverage);
    else
        describe_empty_range(dataset);
    return 0;
}

const struct command save_command = {
    .name = "save",
    .summary = "Keep a range past its expiry, for --dir",
    .details = "Saves every kind and every process, in whole windows, so that all views work on\n"
               "the copy.\n\n"
               "  lookback save --since 14:00 --until 14:30 -o incident\n"
               "  lookback report --dir incident --last 30m\n",
    .shared = OPTIONS_SOURCE | OPTIONS_RANGE,
    .options = options,
    .run = save_run,
};
