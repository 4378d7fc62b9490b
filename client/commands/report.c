#include "client/render/report.h"
#include "base/log.h"
#include "client/analysis/function_sums.h"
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

static void report_functions(struct answer *answer) {
    AUTO_FUNCTION_SUMS sums = {0};
    struct stack_hooks hooks = function_sums_hooks(&sums);
    answer_read(answer, &hooks);
    size_t count = sums.rows.count;
    function_weights_rank(&sums.functions, &sums.rows, sort.index == SORT_TOTAL,
                          limit_rows(limit, &answer->query));
    report_print_functions(answer, &sums.functions, &sums.rows, sort.index == SORT_TOTAL);
    if (limit == LIMIT_UNSET)
        describe_limit(sums.rows.count, count, "functions");
}

static void report_tree(struct answer *answer) {
    answer_read(answer, NULL);
    AUTO(functions) *functions = functions_new(answer->profile);
    AUTO(call_tree) *tree =
        call_tree_new(functions, callers ?: callees, callers ? CALLERS : CALLEES);
    double min_share = limit == LIMIT_UNSET && !answer->query.json ? TREE_MIN_SHARE : 0;
    report_print_calls(answer, tree, min_share, limit == LIMIT_UNSET ? 0 : limit);
    if (!tree->nodes.items[0].total && answer->total)
        describe_missing_function(answer->profile, callers ?: callees);
}

static void report_groups(struct answer *answer) {
    answer_read(answer, NULL);
    AUTO(functions) *functions = functions_new(answer->profile);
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
        answer_open(query, DETAIL_STACKS | (query->by.count ? DETAIL_WAIT_COUNTS : 0), &answer);
    if (error < 0)
        return error;

    if (callers || callees)
        report_tree(answer);
    else if (query->by.count)
        report_groups(answer);
    else
        report_functions(answer);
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
