#include "client/render/tables.h"

#include <ctype.h>

#define BAR_WIDTH 10

enum style function_style(const struct function *function) {
    static const enum style styles[] = {
        [FRAME_NATIVE] = STYLE_PLAIN,      [FRAME_KERNEL] = STYLE_YELLOW,
        [FRAME_JIT] = STYLE_GREEN,         [FRAME_INLINED] = STYLE_CYAN,
        [FRAME_INTERPRETED] = STYLE_GREEN, [FRAME_MARKER] = STYLE_DIM,
        [FRAME_WAKER] = STYLE_MAGENTA,
    };
    return styles[function->kind];
}

enum style kind_style(const struct answer *answer) {
    static const enum style styles[COLOR_COUNT] = {STYLE_RED, STYLE_BLUE, STYLE_GREEN};
    const struct kind_info *kind = answer_kind(answer);
    return kind->parts == PARTS_WALL ? STYLE_MAGENTA : styles[kind->color];
}

#define TITLE_SIZE 32

static const char *to_title(char title[TITLE_SIZE], const char *name) {
    for (size_t i = 0; name[i] && i + 1 < TITLE_SIZE; i++)
        title[i] = (char)toupper(name[i]);
    return title;
}

const char *weight_title(const struct answer *answer) {
    static char titles[KIND_ROWS][TITLE_SIZE];
    const struct kind_info *kind = answer_kind(answer);
    return answer->timed ? to_title(titles[kind - kinds], kind->unit ?: "time") : "COUNT";
}

const char *label_title(enum label label) {
    static char titles[LABEL_COUNT][TITLE_SIZE];
    return to_title(titles[label], label_table[label].name);
}

struct unit_text count_text(double count) {
    static const char *const suffixes[] = {"", "k", "M", "G", "T"};
    size_t unit = 0;
    for (; count >= (unit ? 999.5 : 9999.5) && unit + 1 < LENGTH(suffixes); unit++)
        count /= 1000;
    int decimals = count >= 99.95 || (!unit && count == (int)count) ? 0 : count >= 9.995 ? 1 : 2;
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, count, suffixes[unit]);
    return out;
}

struct grid *function_table(const struct answer *answer, const struct functions *functions,
                            const function_weights *rows, bool by_total) {
    struct grid *grid =
        GRID_NEW({"TOTAL", .right = true}, {"SELF", .right = true},
                 {weight_title(answer), .right = true}, {"", .drop = 4},
                 {"PROCESS", .min_width = 10, .drop = 1}, {"MODULE", .min_width = 12, .drop = 2},
                 {"SPACE", .drop = 3}, {"FUNCTION", .min_width = 24});
    double heaviest = 1;
    VECTOR_FOREACH(row, rows) {
        const struct function *function = &functions->list.items[row->function];
        uint64_t weight = by_total ? row->total : row->self;
        heaviest = MAX(heaviest, (double)weight);
        grid_add(grid, STYLE_PLAIN, "%.1f%%", percent_of(row->total, answer->total));
        grid_add(grid, row->self ? STYLE_PLAIN : STYLE_DIM, "%.1f%%",
                 percent_of(row->self, answer->total));
        grid_add(grid, STYLE_PLAIN, "%s", answer_weight_text(answer, weight).text);
        grid_add(grid, kind_style(answer), "%s",
                 bar_text((double)weight / heaviest, BAR_WIDTH).text);
        grid_add(grid, STYLE_PLAIN, "%s", profile_string(answer->profile, row->process));
        grid_add(grid, STYLE_DIM, "%s", function_module(function));
        grid_add(grid, STYLE_DIM, "%s", function_space(function));
        grid_add(grid, function_style(function), "%s", function->name);
    }
    return grid;
}

static bool is_shown(const struct call_tree *tree, uint32_t index, double min_share, size_t limit) {
    const struct call_node *node = &tree->nodes.items[index];
    return index && (!limit || node->rank < limit) &&
           (double)node->total >= min_share * (double)tree->nodes.items[0].total;
}

call_lines call_tree_lines(const struct call_tree *tree, double min_share, size_t limit) {
    struct pending {
        uint32_t node;
        int depth;
        char *indent;
    };
    call_lines lines = {0};
    AUTO_VECTOR VECTOR(struct pending) stack = {0};
    VECTOR_PUSH(&stack, (struct pending){.indent = xstrdup("")});
    while (stack.count) {
        struct pending next = stack.items[--stack.count];
        AUTO_FREE char *indent = next.indent;
        const struct call_node *node = &tree->nodes.items[next.node];
        bool more = is_shown(tree, node->sibling, min_share, limit);
        /* A chain without a fork goes straight down, or deep stacks would leave the screen. */
        bool straight = node->total == tree->nodes.items[node->parent].total && next.depth != 1;
        const char *branch = straight ? "" : more ? "├─ " : "└─ ";
        const char *below = straight ? "" : more ? "│  " : "   ";
        VECTOR_PUSH(&lines,
                    (struct call_line){node, next.depth, xasprintf("%s%s", indent, branch)});
        if (more)
            VECTOR_PUSH(&stack, (struct pending){node->sibling, next.depth, xstrdup(indent)});
        if (is_shown(tree, node->child, min_share, limit))
            VECTOR_PUSH(&stack, (struct pending){node->child, next.depth + 1,
                                                 xasprintf("%s%s", indent, below)});
    }
    return lines;
}

void call_lines_clear(call_lines *lines) {
    VECTOR_FOREACH(line, lines)
        free(line->branches);
    VECTOR_FREE(lines);
}

struct grid *call_table(const struct answer *answer, const struct call_tree *tree,
                        const call_lines *lines) {
    struct grid *grid = GRID_NEW(
        {"TOTAL", .right = true}, {"SELF", .right = true}, {weight_title(answer), .right = true},
        {"", .drop = 2}, {"MODULE", .min_width = 12, .drop = 1},
        {tree->direction == CALLERS ? "CALLERS" : "CALLEES", .min_width = 40});
    double root = (double)tree->nodes.items[0].total;
    VECTOR_FOREACH(line, lines) {
        const struct call_node *node = line->node;
        grid_add(grid, STYLE_PLAIN, "%.1f%%", percent_of(node->total, answer->total));
        if (node->self)
            grid_add(grid, STYLE_PLAIN, "%.1f%%", percent_of(node->self, answer->total));
        else
            grid_add(grid, STYLE_PLAIN, "%s", "");
        grid_add(grid, STYLE_PLAIN, "%s", answer_weight_text(answer, node->total).text);
        grid_add(grid, kind_style(answer), "%s",
                 bar_text((double)node->total / root, BAR_WIDTH).text);
        grid_add(grid, STYLE_DIM, "%s", function_module(&node->function));
        grid_add(grid, line->depth ? function_style(&node->function) : STYLE_BOLD, "%s%s",
                 line->branches, node->function.name);
    }
    return grid;
}

void json_add_function(struct json_object *object, const struct function *function) {
    json_add_string(object, "function", function->name);
    json_add_string(object, "module", function->module);
    json_add_string(object, "space", function_space(function));
}
