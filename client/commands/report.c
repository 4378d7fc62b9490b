#include "client/render/report.h"
#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"

#define TREE_MIN_SHARE 0.01

static struct choice sort = {sort_words, SORT_SELF};
static uint64_t limit = LIMIT_UNSET;
static const char *callers, *callees;

static const struct option_spec options[] = {
    {"sort", 0, "self|total", option_choice, &sort,
     "rank by a function's own weight (default), or with its callees"},
    {"limit", 'n', "N", option_number, &limit, "rows to show (default: 30); 0 for all"},
    {"callers", 0, "FUNCTION", option_string, &callers, "the tree of what calls it; takes a glob"},
    {"callees", 0, "FUNCTION", option_string, &callees, "the tree of what it calls"},
    {0},
};

static void report_functions(const struct answer *answer, const struct functions *functions) {
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    size_t count = rows.count;
    function_weights_rank(functions, &rows, sort.index == SORT_TOTAL,
                          limit_rows(limit, &answer->query));
    report_print_functions(answer, functions, &rows, sort.index == SORT_TOTAL);
    if (limit == LIMIT_UNSET)
        describe_limit(rows.count, count, "functions");
}

static void report_tree(const struct answer *answer, const struct functions *functions) {
    AUTO(call_tree) *tree =
        call_tree_new(functions, callers ?: callees, callers ? CALLERS : CALLEES);
    double min_share = limit == LIMIT_UNSET && !answer->query.json ? TREE_MIN_SHARE : 0;
    report_print_calls(answer, tree, min_share, limit == LIMIT_UNSET ? 0 : limit);
    if (!tree->nodes.items[0].total && answer->total)
        describe_missing_function(answer->profile, callers ?: callees);
}

static void report_groups(const struct answer *answer, const struct functions *functions) {
    AUTO(groups) *groups = groups_new(answer->profile, &answer->query.by);
    groups_find_hottest(groups, functions);
    size_t rows = MIN(limit_rows(limit, &answer->query) ?: SIZE_MAX, groups->list.count);
    report_print_groups(answer, groups, rows);
    if (limit == LIMIT_UNSET)
        describe_limit(rows, groups->list.count, "groups");
}

static int report_run(const struct query *query) {
    if ((callers != NULL) + (callees != NULL) + (query->by.count > 0) > 1)
        return log_refusal(ERROR_USAGE, "choose one of --callers, --callees and --by");
    AUTO(answer) *answer = NULL;
    int error =
        answer_load(query, DETAIL_STACKS | (query->by.count ? DETAIL_WAIT_COUNTS : 0), &answer);
    if (error < 0)
        return error;

    AUTO(functions) *functions = functions_new(answer->profile);
    if (callers || callees)
        report_tree(answer, functions);
    else if (query->by.count)
        report_groups(answer, functions);
    else
        report_functions(answer, functions);
    answer_describe(answer);
    return 0;
}

const struct command report_command = {
    .name = "report",
    .summary = "Rank functions, or show the callers or callees of one",
    .details = "SELF is a function's own share, and TOTAL includes what it calls. A wait is the\n"
               "own time of the innermost function outside the kernel and the C library.\n\n"
               "  lookback report --last 15m --unit nginx\n"
               "  lookback report --callers malloc\n"
               "  lookback report --kind offcpu --by syscall --comm postgres\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = report_run,
};
