#include "client/render/report.h"

static void json_add_weights(struct json_object *object, const struct answer *answer, uint64_t self,
                             uint64_t total) {
    json_add_uint(object, "self", self);
    json_add_uint(object, "total", total);
    json_add_real(object, "self_percent", percent_of(self, answer->total));
    json_add_real(object, "total_percent", percent_of(total, answer->total));
}

void report_print_functions(const struct answer *answer, const struct functions *functions,
                            const function_weights *rows, bool by_total) {
    if (answer->query.json) {
        AUTO_JSON *root = answer_json(answer);
        struct json_object *list = json_add_array(root, "functions");
        VECTOR_FOREACH(row, rows) {
            struct json_object *object = json_add_object(list, NULL);
            json_add_string(object, "process", profile_string(answer->profile, row->process));
            json_add_function(object, &functions->list.items[row->function]);
            json_add_weights(object, answer, row->self, row->total);
        }
        json_print(root);
    } else if (rows->count) {
        AUTO(grid) *grid = function_table(answer, functions, rows, by_total);
        grid_print(grid);
    }
}

void report_print_calls(const struct answer *answer, const struct call_tree *tree, double min_share,
                        size_t limit) {
    bool found = tree->nodes.items[0].total;
    CLEANUP(call_lines_clear) call_lines lines = call_tree_lines(tree, min_share, limit);
    if (answer->query.json) {
        /* A flat list, since parsers refuse nesting as deep as a stack. */
        AUTO_JSON *root = answer_json(answer);
        struct json_object *list =
            json_add_array(root, tree->direction == CALLERS ? "callers" : "callees");
        for (size_t i = 0; found && i < lines.count; i++) {
            const struct call_node *node = lines.items[i].node;
            struct json_object *object = json_add_object(list, NULL);
            json_add_int(object, "depth", lines.items[i].depth);
            json_add_function(object, &node->function);
            json_add_weights(object, answer, node->self, node->total);
        }
        json_print(root);
    } else if (found) {
        AUTO(grid) *grid = call_table(answer, tree, &lines);
        grid_print(grid);
    }
}

static const char *group_process(const struct profile *profile, const struct group *group) {
    return profile_string(profile, profile->threads.items[group->thread].comm);
}

/* Only then do counts and lengths mean something. */
static bool is_of_waits(const struct answer *answer) {
    return answer->timed && answer->query.parts == 1U << KIND_OFFCPU;
}

static bool groups_are_in_one_process(const struct grouping *by) {
    for (size_t i = 0; i < by->count; i++)
        if (by->labels[i] == LABEL_PID || by->labels[i] == LABEL_THREAD)
            return true;
    return false;
}

static void print_groups_json(const struct answer *answer, const struct groups *groups,
                              size_t rows) {
    const struct grouping *by = &answer->query.by;
    AUTO_JSON *root = answer_json(answer);
    struct json_object *list = json_add_array(root, "groups");
    for (size_t rank = 0; rank < rows; rank++) {
        const struct group *group = groups_at_rank(groups, rank);
        struct json_object *object = json_add_object(list, NULL);
        for (size_t i = 0; i < by->count; i++)
            json_add_label(object, by->labels[i], group->labels[i], answer->profile,
                           &answer->profile->threads.items[group->thread]);
        if (groups_are_in_one_process(by))
            json_add_string(object, "process", group_process(answer->profile, group));
        json_add_uint(object, "total", group->total);
        json_add_real(object, "total_percent", percent_of(group->total, answer->total));
        if (is_of_waits(answer)) {
            json_add_wait_count(object, &group->estimate);
            json_add_uint(object, "longest_us", group->longest_us);
        } else {
            json_add_uint(object, "count", group->estimate.count);
        }
        json_add_bool(object, "few_samples", answer_has_few_samples(answer, &group->estimate));
        json_add_string(object, "hottest", group->hottest->name);
    }
    json_print(root);
}

static struct grid *group_table_new(const struct answer *answer) {
    const struct grouping *by = &answer->query.by;
    struct grid *grid =
        GRID_NEW({"SHARE", .right = true}, {weight_title(answer), .right = true}, {"", .drop = 4});
    if (is_of_waits(answer)) {
        GRID_ADD_COLUMN(grid, "WAITS", .right = true);
        GRID_ADD_COLUMN(grid, "MEAN", .right = true, .drop = 3);
        GRID_ADD_COLUMN(grid, "LONGEST", .right = true, .drop = 1);
    }
    for (size_t i = 0; i < by->count; i++)
        GRID_ADD_COLUMN(grid, label_title(by->labels[i]), .min_width = 20);
    if (groups_are_in_one_process(by))
        GRID_ADD_COLUMN(grid, "PROCESS", .min_width = 10);
    GRID_ADD_COLUMN(grid, "HOTTEST", .min_width = 20, .drop = 2);
    return grid;
}

static void add_wait_cells(struct grid *grid, const struct answer *answer,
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
        grid_add(grid, STYLE_PLAIN, "%s%s", mark, answer_weight_text(answer, mean).text);
    }
    grid_add(grid, STYLE_PLAIN, "%s", answer_weight_text(answer, group->longest_us).text);
}

static void print_groups_table(const struct answer *answer, const struct groups *groups,
                               size_t rows) {
    double heaviest = (double)groups_at_rank(groups, 0)->total;
    AUTO(grid) *grid = group_table_new(answer);
    for (size_t rank = 0; rank < rows; rank++) {
        const struct group *group = groups_at_rank(groups, rank);
        grid_add(grid, STYLE_PLAIN, "%.1f%%", percent_of(group->total, answer->total));
        grid_add(grid, STYLE_PLAIN, "%s", answer_weight_text(answer, group->total).text);
        grid_add(grid, kind_style(answer), "%s",
                 bar_text((double)group->total / heaviest, 10).text);
        if (is_of_waits(answer))
            add_wait_cells(grid, answer, group);
        for (size_t i = 0; i < answer->query.by.count; i++)
            grid_add(grid, STYLE_PLAIN, "%s", group->labels[i]);
        if (groups_are_in_one_process(&answer->query.by))
            grid_add(grid, STYLE_PLAIN, "%s", group_process(answer->profile, group));
        const struct function *function = group->hottest;
        if (answer_has_few_samples(answer, &group->estimate))
            grid_add(grid, function_style(function), "%s (few samples)", function->name);
        else
            grid_add(grid, function_style(function), "%s (%.0f%%)", function->name,
                     percent_of(group->hottest_weight, group->total));
    }
    grid_print(grid);
}

void report_print_groups(const struct answer *answer, const struct groups *groups, size_t rows) {
    if (answer->query.json)
        print_groups_json(answer, groups, rows);
    else if (rows)
        print_groups_table(answer, groups, rows);
}
