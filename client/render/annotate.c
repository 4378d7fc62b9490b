#include "client/render/annotate.h"

#include <inttypes.h>

#include "client/render/tables.h"

#define BAR_WIDTH 8
#define HOT_PERCENT 5

static const char *string_or_null(const struct annotation *annotation, uint32_t string) {
    return string ? profile_string(annotation->answer->profile, string) : NULL;
}

static const struct module *module_of(const struct annotation *annotation) {
    return &annotation->answer->profile->modules.items[annotation->match->module];
}

static double share_of(const struct annotation *annotation, uint64_t weight) {
    return percent_of(weight, annotation->match->total);
}

static void share_add(struct grid *grid, const struct annotation *annotation, uint64_t weight) {
    if (weight)
        grid_add(grid, STYLE_PLAIN, "%.1f%%", share_of(annotation, weight));
    else
        grid_add(grid, STYLE_PLAIN, "%s", "");
}

/* The columns that some row has something for. */
struct shape {
    bool addresses, lines, text, calls;
};

static struct grid *table_new(const struct annotation *annotation, struct shape shape) {
    struct grid *grid =
        GRID_NEW({"TOTAL", .right = true}, {"SELF", .right = true},
                 {weight_title(annotation->answer), .right = true, .drop = 1}, {"", .drop = 3});
    if (shape.addresses)
        GRID_ADD_COLUMN(grid, "ADDRESS", .right = true);
    if (shape.lines)
        GRID_ADD_COLUMN(grid, "LINE", .right = true);
    if (shape.text)
        GRID_ADD_COLUMN(grid, shape.addresses ? "INSTRUCTION" : "SOURCE", .min_width = 44);
    if (shape.calls)
        GRID_ADD_COLUMN(grid, "IN", .min_width = 14, .drop = 2);
    return grid;
}

static void row_add(struct grid *grid, const struct annotation *annotation, struct shape shape,
                    const struct listing_row *row) {
    const struct code_weight *code = &row->code;
    for (size_t i = 0; i < grid->columns.count && row->after_gap; i++)
        grid_add(grid, STYLE_DIM, "%s", i == 4 ? "…" : "");

    double percent = share_of(annotation, code->total);
    share_add(grid, annotation, code->total);
    share_add(grid, annotation, code->self);
    grid_add(grid, STYLE_PLAIN, "%s",
             code->total ? answer_weight_text(annotation->answer, code->total).text : "");
    grid_add(grid, kind_style(annotation->answer), "%s", bar_text(percent / 100, BAR_WIDTH).text);
    if (shape.addresses)
        grid_add(grid, STYLE_DIM, "%" PRIx64, code->address);
    if (shape.lines && code->line)
        grid_add(grid, STYLE_DIM, "%" PRIu32, code->line);
    else if (shape.lines)
        grid_add(grid, STYLE_DIM, "%s", code->total ? "?" : "");
    if (shape.text)
        grid_add(grid, percent >= HOT_PERCENT ? STYLE_BOLD : STYLE_PLAIN, "%s", row->text ?: "");
    if (shape.calls)
        grid_add(grid, STYLE_CYAN, "%s", string_or_null(annotation, code->callee) ?: "");
}

static void rows_print(const struct annotation *annotation, const struct listing_row *first,
                       const struct listing_row *end) {
    struct shape shape = {.addresses = first->code.address, .lines = !first->code.address};
    for (const struct listing_row *row = first; row < end; row++) {
        shape.lines |= row->code.line != 0;
        shape.text |= row->text != NULL;
        shape.calls |= row->code.callee != 0;
    }
    AUTO(grid) *grid = table_new(annotation, shape);
    for (const struct listing_row *row = first; row < end; row++)
        row_add(grid, annotation, shape, row);
    grid_print(grid);
}

void annotation_print(const struct annotation *annotation) {
    const struct answer *answer = annotation->answer;
    const struct function_match *match = annotation->match;
    style_print_name(STYLE_BOLD, profile_string(answer->profile, match->name));
    if (module_of(annotation)->path) {
        printf(" in ");
        style_print_name(STYLE_PLAIN, string_or_null(annotation, module_of(annotation)->path));
    }
    printf(": %s, %.1f%% of the selection\n", answer_weight_text(answer, match->total).text,
           percent_of(match->total, answer->total));

    const listing *lines = &annotation->lines, *instructions = &annotation->instructions;
    for (size_t first = 0, end = 0; first < lines->count; first = end) {
        uint32_t file = lines->items[first].code.file;
        while (end < lines->count && lines->items[end].code.file == file)
            end++;
        putchar('\n');
        style_print_name(STYLE_BOLD, string_or_null(annotation, file) ?: "(in no known file)");
        putchar('\n');
        rows_print(annotation, &lines->items[first], &lines->items[end]);
    }
    if (instructions->count) {
        putchar('\n');
        rows_print(annotation, instructions->items, instructions->items + instructions->count);
    }
}

static void json_add_rows(struct json_object *list, const struct annotation *annotation,
                          const listing *rows) {
    VECTOR_FOREACH(row, rows) {
        const struct code_weight *code = &row->code;
        struct json_object *object = json_add_object(list, NULL);
        if (code->address)
            json_add_uint(object, "address", code->address);
        json_add_string(object, "file", string_or_null(annotation, code->file));
        json_add(object, "line", code->line ? json_object_new_int64(code->line) : NULL);
        json_add_string(object, "text", row->text);
        json_add_uint(object, "self", code->self);
        json_add_uint(object, "total", code->total);
        json_add_real(object, "self_percent", share_of(annotation, code->self));
        json_add_real(object, "total_percent", share_of(annotation, code->total));
        json_add_string(object, "callee", string_or_null(annotation, code->callee));
    }
}

void annotation_print_json(const struct annotation *annotation) {
    AUTO_JSON *root = answer_json(annotation->answer);
    const struct function_match *match = annotation->match;
    struct json_object *function =
        json_add(root, "function", match ? json_object_new_object() : NULL);
    struct json_object *lines = json_add_array(root, "lines");
    struct json_object *instructions = json_add_array(root, "instructions");
    if (match) {
        json_add_string(function, "name", string_or_null(annotation, match->name));
        json_add_string(function, "module",
                        string_or_null(annotation, module_of(annotation)->path));
        json_add_string(function, "build_id",
                        string_or_null(annotation, module_of(annotation)->build_id));
        json_add_uint(function, "self", annotation->self);
        json_add_uint(function, "total", match->total);
        json_add_rows(lines, annotation, &annotation->lines);
        json_add_rows(instructions, annotation, &annotation->instructions);
    }
    json_print(root);
}
