#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "client/cli/output.h"
#include "client/cli/times.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/diff.h"
#include "client/render/flame/flame.h"
#include "client/render/time_text.h"

static const char *against, *output;
static struct choice sort = {sort_words, SORT_SELF};
static uint64_t limit = LIMIT_UNSET;
static bool all, folded, reverse, icicle;

static const struct option_spec options[] = {
    {"against", 0, "WHAT", option_string, &against,
     "a DURATION earlier, TIME..TIME, or a saved store or text file"},
    {"sort", 0, "self|total", option_choice, &sort,
     "compare functions' own weight (default), or with their callees"},
    {"limit", 'n', "N", option_number, &limit, "rows to show (default: 30); 0 for all"},
    {"all", 0, NULL, option_flag, &all, "show differences inside sampling noise too"},
    {"folded", 0, NULL, option_flag, &folded, "print folded stacks with two counts"},
    {"output", 'o', "FILE.svg", option_string, &output,
     "draw a flame graph: red grew, blue shrank"},
    {"reverse", 0, NULL, option_flag, &reverse, "in the graph, merge stacks from their leaves"},
    {"icicle", 0, NULL, option_flag, &icicle, "in the graph, put the root at the top"},
    {0},
};

/* What --against names. With a shift, the range is known only once the other side's is. */
struct baseline {
    struct data_source source;
    struct range range;
    int64_t shift_ns;
};

static const char *range_parse(const char *text, const char *dots, struct range *ret) {
    AUTO_FREE char *first = xasprintf("%.*s", (int)(dots - text), text);
    int64_t now_ns = clock_ns(CLOCK_REALTIME), since_ns = 0, until_ns = 0;
    const char *problem = time_parse(first, now_ns, 0, &since_ns)
                              ?: time_parse(dots + 2, now_ns, since_ns, &until_ns);
    *ret = (struct range){.since_ns = MAX(since_ns, 1),
                          .until_ns = until_ns,
                          .undated = time_lacks_date(first) && time_lacks_date(dots + 2)};
    return problem ?: until_ns > since_ns ? NULL : "the range must end after it starts";
}

static const char *baseline_parse(struct baseline *baseline) {
    bool has_clock = !baseline->source.inputs.count;
    const char *problem = option_duration(against, &baseline->shift_ns);
    if (!problem && has_clock)
        return NULL;

    struct stat file = {0};
    if (strcmp(against, "-") == 0 || stat(against, &file) == 0) {
        string_list path = {.items = &against, .count = 1};
        baseline->source =
            S_ISDIR(file.st_mode)
                ? (struct data_source){.dirs = path}
                : (struct data_source){.inputs = path, .event = baseline->source.event};
        baseline->range = (struct range){.since_ns = 1, .until_ns = INT64_MAX};
        baseline->shift_ns = 0;
        return NULL;
    }
    if (!has_clock)
        return "no such file, and --input has no other times to compare with";
    const char *dots = strstr(against, "..");
    if (dots && dots > against && dots[-1] != '/')
        return range_parse(against, dots, &baseline->range);
    return "not a duration such as 1h, a range such as 13:00..13:05, or a file that exists";
}

static int draw(const struct comparison *comparison) {
    const struct answer *before = comparison->sides[BEFORE].answer;
    const struct answer *after = comparison->sides[AFTER].answer;
    AUTO_FREE char *subtitle = xasprintf(
        "%s, against %s",
        after->timed ? span_full_text(after->covered).text : after->query.source.inputs.items[0],
        before->timed ? span_full_text(before->covered).text : against);
    struct flame_options drawing = {
        .subtitle = subtitle,
        .kinds = after->timed || after->query.kind_given ? after->query.parts
                                                         : PARTS_OF_KINDS & PARTS_OF_SERVICE,
        .probe = after->query.filters.probe,
        .by = after->query.by,
        .counts = !after->timed,
        .reverse = reverse,
        .icicle = icicle,
    };
    FILE *out = NULL;
    int error = output_open(output, &out);
    if (error < 0)
        return error;
    flame_write_diff(out, comparison, all, &drawing);
    return output_close(output, out);
}

static int show(const struct answer *before, const struct answer *after) {
    AUTO(comparison) *comparison = comparison_new(before, after);
    if (comparison->empty) {
        if (after->query.json)
            diff_print_json(comparison);
        log_info("nothing to compare, since one side is empty");
        return 0;
    }
    if (comparison->shares)
        log_info("text has no duration, so shares of the total are compared, not rates");
    if (output)
        return draw(comparison);
    if (folded)
        return comparison_print_folded(comparison);
    struct diff_options wanted = {sort.index == SORT_TOTAL, all, limit_rows(limit, &after->query)};
    comparison_find_changes(comparison, &wanted);
    (after->query.json ? diff_print_json : diff_print)(comparison);
    return 0;
}

static void describe_baseline(const struct answer *before, const struct answer *after,
                              const struct baseline *baseline) {
    describe_skipped_files(&before->coverage);
    if (before->coverage.windows)
        describe_coverage("against ", &before->coverage);
    else if (before->timed)
        describe_empty_range(before->dataset);
    else if (!before->total)
        log_info("nothing in %s matches the selection", against);
    if (baseline->shift_ns && baseline->shift_ns < after->asked.end_ns - after->asked.start_ns &&
        after->covered.start_ns < before->covered.end_ns)
        log_warning("the two ranges overlap, which hides changes: try --last %s", against);
}

static int diff_run(const struct query *query) {
    if (!against)
        return log_refusal(ERROR_USAGE, "diff needs something to compare with, as in --against 1h");
    if ((output != NULL) + folded + query->json > 1)
        return log_refusal(ERROR_USAGE, "choose one of -o, --folded and --json");
    if (output && strcasecmp(strrchr(output, '.') ?: "", ".svg") != 0)
        return log_refusal(ERROR_USAGE, "--output \"%s\": the name must end in .svg", output);
    struct baseline baseline = {query->source, .range = query->range};
    const char *problem = baseline_parse(&baseline);
    if (problem)
        return log_refusal(ERROR_USAGE, "--against \"%s\": %s", against, problem);

    AUTO(answer) *after = NULL;
    AUTO(answer) *before = NULL;
    int error = answer_load(query, DETAIL_STACKS, &after);
    if (error < 0)
        return error;
    if (baseline.shift_ns)
        baseline.range = (struct range){
            .since_ns = MAX(after->asked.start_ns - baseline.shift_ns, 1),
            .until_ns = MAX(after->asked.end_ns - baseline.shift_ns, 2),
        };
    struct query earlier = QUERY_WITH(query, .source = &baseline.source, .range = &baseline.range);
    error = answer_load(&earlier, DETAIL_STACKS, &before) ?: show(before, after);
    if (error < 0)
        return error;
    answer_describe(after);
    describe_baseline(before, after, &baseline);
    return 0;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Show what grew and what shrank since an earlier time or a saved profile",
    .details =
        "Weights are compared per second, and differences inside sampling noise left out.\n\n"
        "  lookback diff --last 10m --against 1d\n"
        "  lookback diff --against 13:00..13:30 --unit api -o change.svg\n"
        "  lookback diff --against before-the-deploy/\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = diff_run,
};
