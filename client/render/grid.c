#include "client/render/grid.h"

#define GUTTER 2
/* With every column that can go gone, text is cut down to this. */
#define WIDTH_LAST_RESORT 4

struct grid *grid_new(const struct column *columns, size_t count) {
    struct grid *grid = NEW(struct grid);
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&grid->columns, columns[i]);
    return grid;
}

void grid_free(struct grid *grid) {
    if (!grid)
        return;
    VECTOR_FOREACH(cell, &grid->cells)
        free(cell->text);
    VECTOR_FREE(&grid->cells);
    VECTOR_FREE(&grid->columns);
    free(grid);
}

void grid_add_text(struct grid *grid, enum style style, char *text) {
    VECTOR_PUSH(&grid->cells, (struct cell){.text = text, .style = style});
}

static int least_width(const struct column *column, int width) {
    return column->min_width ? MIN(column->min_width, width) : width;
}

static int total_width(const struct grid *grid, const int *widths, bool cut) {
    int total = -GUTTER;
    for (size_t i = 0; i < grid->columns.count; i++)
        if (widths[i])
            total += GUTTER + (cut ? least_width(&grid->columns.items[i], widths[i]) : widths[i]);
    return total;
}

static bool drop_column(const struct grid *grid, int *widths) {
    int *chosen = NULL, highest = 0;
    for (size_t i = 0; i < grid->columns.count; i++)
        if (widths[i] && grid->columns.items[i].drop > highest) {
            highest = grid->columns.items[i].drop;
            chosen = &widths[i];
        }
    if (chosen)
        *chosen = 0;
    return chosen;
}

/* Take one character from the column that has the most to spare, for its size. */
static bool narrow_column(const struct grid *grid, int *widths) {
    int *chosen = NULL;
    double most = 0;
    for (size_t i = 0; i < grid->columns.count; i++) {
        int least = grid->columns.items[i].min_width;
        if (least && widths[i] > WIDTH_LAST_RESORT && (double)widths[i] / least > most) {
            most = (double)widths[i] / least;
            chosen = &widths[i];
        }
    }
    if (chosen)
        (*chosen)--;
    return chosen;
}

int *grid_layout(const struct grid *grid, int width) {
    size_t count = grid->columns.count;
    int *widths = xcalloc(count, sizeof(*widths));
    for (size_t i = 0; i < count; i++) {
        widths[i] = text_width(grid->columns.items[i].title);
        for (size_t at = i; at < grid->cells.count; at += count) {
            int cell_width = text_width(grid->cells.items[at].text);
            widths[i] = MAX(widths[i], cell_width);
        }
    }
    while (total_width(grid, widths, true) > width && drop_column(grid, widths))
        continue;
    while (total_width(grid, widths, false) > width && narrow_column(grid, widths))
        continue;
    return widths;
}

void grid_draw_row(const struct grid *grid, const int *widths, ssize_t row,
                   void (*put)(enum style style, const char *text)) {
    int spaces = 0; /* held back until text follows, so that no line ends in them */
    for (size_t i = 0; i < grid->columns.count; i++) {
        if (!widths[i])
            continue;
        const struct column *column = &grid->columns.items[i];
        const struct cell *cell =
            row < 0 ? NULL : &grid->cells.items[row * grid->columns.count + i];
        AUTO_FREE char *text = text_fit(cell ? cell->text : column->title, widths[i]);
        int padding = widths[i] - text_width(text);
        spaces += column->right ? padding : 0;
        if (*text) {
            AUTO_FREE char *blank = xasprintf("%*s", spaces, "");
            put(STYLE_PLAIN, blank);
            put(cell ? cell->style : STYLE_BOLD, text);
            spaces = 0;
        }
        spaces += GUTTER + (column->right ? 0 : padding);
    }
}

static void put_stdout(enum style style, const char *text) {
    style_printf(style, "%s", text);
}

void grid_print(const struct grid *grid) {
    AUTO_FREE int *widths = grid_layout(grid, terminal_width());
    for (ssize_t row = -1; row < (ssize_t)grid_rows(grid); row++) {
        grid_draw_row(grid, widths, row, put_stdout);
        putchar('\n');
    }
}
