#include "base/log.h"
#include "client/analysis/groups.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/tables.h"
#include "client/render/time_text.h"

#define TREE_MIN_SHARE 0.01

enum {
    SORT_SELF,
    SORT_TOTAL
};

static struct choice sort = {(const char *const[]){"self", "total", NULL}, SORT_SELF};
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

static void json_add_weights(struct json_object *object, const struct answer *answer, uint64_t self,
                             uint64_t total) {
    json_add_uint(object, "self", self);
    json_add_uint(object, "total", total);
    json_add_real(object, "self_percent", percent_of((double)self, (double)answer->total));
    json_add_real(object, "total_percent", percent_of((double)total, (double)answer->total));
}

static void report_functions(const struct answer *answer, const struct query *query,
                             const struct functions *functions) {
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    size_t count = rows.count;
    function_weights_rank(functions, &rows, sort.index == SORT_TOTAL, limit_rows(limit, query));
    if (query->json) {
        AUTO_JSON *root = answer_json(answer, query);
        struct json_object *list = json_add_array(root, "functions");
        VECTOR_FOREACH(row, &rows) {
            struct json_object *object = json_add_object(list, NULL);
            json_add_string(object, "process", profile_string(answer->profile, row->process));
            json_add_function(object, &functions->list.items[row->function]);
            json_add_weights(object, answer, row->self, row->total);
        }
        json_print(root);
    } else if (rows.count) {
        AUTO(grid) *grid =
            function_table(answer, query, functions, &rows, sort.index == SORT_TOTAL);
        grid_print(grid);
        if (limit == LIMIT_UNSET)
            describe_limit(rows.count, count, "functions");
    }
}

static void report_tree(const struct answer *answer, const struct query *query,
                        const struct functions *functions) {
    AUTO(call_tree) *tree =
        call_tree_new(functions, callers ?: callees, callers ? CALLERS : CALLEES);
    bool prune = limit == LIMIT_UNSET && !query->json, found = tree->nodes.items[0].total;
    CLEANUP(call_lines_clear)
    call_lines lines =
        call_tree_lines(tree, prune ? TREE_MIN_SHARE : 0, limit == LIMIT_UNSET ? 0 : limit);
    if (query->json) {
        /* A flat list, since parsers refuse nesting as deep as a stack. */
        AUTO_JSON *root = answer_json(answer, query);
        struct json_object *list = json_add_array(root, callers ? "callers" : "callees");
        for (size_t i = 0; found && i < lines.count; i++) {
            const struct call_node *node = lines.items[i].node;
            struct json_object *object = json_add_object(list, NULL);
            json_add_int(object, "depth", lines.items[i].depth);
            json_add_function(object, &node->function);
            json_add_weights(object, answer, node->self, node->total);
        }
        json_print(root);
    } else if (found) {
        AUTO(grid) *grid = call_table(answer, query, tree, &lines);
        grid_print(grid);
    }
    if (!found && answer->total)
        describe_missing_function(answer->profile, callers ?: callees);
}

struct group_report {
    const struct answer *answer;
    const struct query *query;
    const struct functions *functions;
    const struct groups *groups;
    struct leaders leaders;
    const uint32_t *order;
    size_t rows;
    bool waits; /* only then do counts and lengths mean something */
};

static const char *group_process(const struct group_report *report, const struct group *group) {
    const struct profile *profile = report->answer->profile;
    return profile_string(profile, profile->threads.items[group->thread].comm);
}

static bool groups_are_in_one_process(const struct grouping *by) {
    for (size_t i = 0; i < by->count; i++)
        if (by->labels[i] == LABEL_PID || by->labels[i] == LABEL_THREAD)
            return true;
    return false;
}

static void print_groups_json(const struct group_report *report) {
    const struct grouping *by = &report->query->by;
    AUTO_JSON *root = answer_json(report->answer, report->query);
    struct json_object *list = json_add_array(root, "groups");
    for (size_t rank = 0; rank < report->rows; rank++) {
        const struct group *group = &report->groups->list.items[report->order[rank]];
        struct json_object *object = json_add_object(list, NULL);
        for (size_t i = 0; i < by->count; i++)
            json_add_string(object, label_table[by->labels[i]].name, group->labels[i]);
        if (groups_are_in_one_process(by))
            json_add_string(object, "process", group_process(report, group));
        json_add_uint(object, "total", group->total);
        json_add_real(object, "total_percent",
                      percent_of((double)group->total, (double)report->answer->total));
        if (report->waits) {
            json_add_wait_count(object, &group->estimate);
            json_add_uint(object, "longest_us", group->longest_us);
        } else {
            json_add_uint(object, "count", group->estimate.count);
        }
        json_add_bool(object, "few_samples",
                      answer_has_few_samples(report->answer, &group->estimate));
        struct leader leader = leaders_get(&report->leaders, report->order[rank]);
        json_add_string(object, "hottest", report->functions->list.items[leader.function].name);
    }
    json_print(root);
}

static struct grid *group_table_new(const struct group_report *report) {
    const struct grouping *by = &report->query->by;
    const struct column columns[] = {
        {"SHARE", .right = true},
        {weight_title(report->answer, report->query), .right = true},
        {"", .drop = 4},
    };
    struct grid *grid = grid_new(columns, LENGTH(columns));
    if (report->waits) {
        VECTOR_PUSH(&grid->columns, (struct column){"WAITS", .right = true});
        VECTOR_PUSH(&grid->columns, (struct column){"MEAN", .right = true, .drop = 3});
        VECTOR_PUSH(&grid->columns, (struct column){"LONGEST", .right = true, .drop = 1});
    }
    for (size_t i = 0; i < by->count; i++)
        VECTOR_PUSH(&grid->columns, (struct column){label_title(by->labels[i]), .min_width = 20});
    if (groups_are_in_one_process(by))
        VECTOR_PUSH(&grid->columns, (struct column){"PROCESS", .min_width = 10});
    VECTOR_PUSH(&grid->columns, (struct column){"HOTTEST", .min_width = 20, .drop = 2});
    return grid;
}

static void add_wait_cells(struct grid *grid, const struct group_report *report,
                           const struct group *group) {
    const struct estimate *estimate = &group->estimate;
    enum count_basis basis = estimate_count_basis(estimate);
    const char *mark = basis == BASIS_ESTIMATE ? "~" : "";
    if (basis == BASIS_FEW_SAMPLES)
        grid_add(grid, STYLE_PLAIN, "%s+", count_text((double)estimate->records).text);
    else
        grid_add(grid, STYLE_PLAIN, "%s%s", mark, count_text((double)estimate->count).text);

    if (basis == BASIS_FEW_SAMPLES || !estimate->count) {
        grid_add(grid, STYLE_PLAIN, "-");
    } else {
        /* A wait that is still going on adds to the total, and not yet to the count. */
        uint64_t mean = MIN(group->total / estimate->count, group->longest_us);
        grid_add(grid, STYLE_PLAIN, "%s%s", mark,
                 answer_weight_text(report->answer, report->query, mean).text);
    }
    grid_add(grid, STYLE_PLAIN, "%s",
             answer_weight_text(report->answer, report->query, group->longest_us).text);
}

static void print_groups_table(const struct group_report *report) {
    const struct answer *answer = report->answer;
    const struct query *query = report->query;
    double heaviest = (double)report->groups->list.items[report->order[0]].total;
    AUTO(grid) *grid = group_table_new(report);
    for (size_t rank = 0; rank < report->rows; rank++) {
        const struct group *group = &report->groups->list.items[report->order[rank]];
        grid_add(grid, STYLE_PLAIN, "%.1f%%",
                 percent_of((double)group->total, (double)answer->total));
        grid_add(grid, STYLE_PLAIN, "%s", answer_weight_text(answer, query, group->total).text);
        grid_add(grid, kind_style(query), "%s", bar_text((double)group->total / heaviest, 10).text);
        if (report->waits)
            add_wait_cells(grid, report, group);
        for (size_t i = 0; i < query->by.count; i++)
            grid_add(grid, STYLE_PLAIN, "%s", group->labels[i]);
        if (groups_are_in_one_process(&query->by))
            grid_add(grid, STYLE_PLAIN, "%s", group_process(report, group));
        struct leader leader = leaders_get(&report->leaders, report->order[rank]);
        const struct function *function = &report->functions->list.items[leader.function];
        if (answer_has_few_samples(report->answer, &group->estimate))
            grid_add(grid, function_style(function), "%s (few samples)", function->name);
        else
            grid_add(grid, function_style(function), "%s (%.0f%%)", function->name,
                     percent_of((double)leader.weight, (double)group->total));
    }
    grid_print(grid);
    if (limit == LIMIT_UNSET)
        describe_limit(report->rows, report->groups->list.count, "groups");
}

static void report_groups(const struct answer *answer, const struct query *query,
                          const struct functions *functions) {
    AUTO(groups) *groups = groups_new(answer->profile, &query->by);
    AUTO_FREE uint32_t *order = groups_rank(groups);
    struct group_report report = {
        .answer = answer,
        .query = query,
        .functions = functions,
        .groups = groups,
        .order = order,
        .rows = MIN(limit_rows(limit, query) ?: SIZE_MAX, groups->list.count),
        .waits = answer->timed && query->parts == 1U << KIND_OFFCPU,
    };
    for (size_t i = 0; i < answer->profile->samples.count; i++) {
        const struct sample *sample = &answer->profile->samples.items[i];
        leaders_add(&report.leaders, groups->of_sample[i], functions_telling(functions, sample),
                    sample->total);
    }
    if (query->json)
        print_groups_json(&report);
    else if (report.rows)
        print_groups_table(&report);
    leaders_clear(&report.leaders);
}

static int report_run(const struct query *query) {
    if ((callers != NULL) + (callees != NULL) + (query->by.count > 0) > 1)
        return log_refusal(ERROR_USAGE, "choose one of --callers, --callees and --by");
    AUTO(answer) *answer = NULL;
    int error =
        (query->by.count ? answer_load_counted : answer_load)(query, DETAIL_STACKS, &answer);
    if (error < 0)
        return error;

    AUTO(functions) *functions = functions_new(answer->profile);
    if (callers || callees)
        report_tree(answer, query, functions);
    else if (query->by.count)
        report_groups(answer, query, functions);
    else
        report_functions(answer, query, functions);
    answer_describe(answer, query);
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
