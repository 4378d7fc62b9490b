/* A table of text, fitted to a width. Add its cells row by row, then print it. */
#pragma once

#include "base/vector.h"
#include "client/render/terminal.h"

struct column {
    const char *title;
    bool right;    /* aligned to the right, as numbers are */
    int min_width; /* it is cut down to this before a column is left out; 0: never cut */
    int drop;      /* if cutting is not enough, columns are left out from the highest; 0: never */
};

struct cell {
    char *text;
    enum style style;
};

struct grid {
    VECTOR(struct column) columns;
    VECTOR(struct cell) cells;
};

/* The columns are copied, but not their titles. More may be added before the first cell. */
struct grid *grid_new(const struct column *columns, size_t count);
#define GRID_NEW(...) \
    grid_new((struct column[]){__VA_ARGS__}, LENGTH(((struct column[]){__VA_ARGS__})))
#define GRID_ADD_COLUMN(grid, ...) VECTOR_PUSH(&(grid)->columns, (struct column){__VA_ARGS__})
void grid_free(struct grid *grid);
DEFINE_AUTO(grid)

/* Takes over `text`. */
void grid_add_text(struct grid *grid, enum style style, char *text);
#define grid_add(grid, style, ...) grid_add_text(grid, style, xasprintf(__VA_ARGS__))

static inline size_t grid_rows(const struct grid *grid) {
    return grid->cells.count / grid->columns.count;
}

/* To stdout, within the terminal's width. */
void grid_print(const struct grid *grid);

/* For other devices: the width of each column, 0 for one left out. The caller frees it. */
int *grid_layout(const struct grid *grid, int width);

/* Pass the pieces of one row, spaces included, to `put`. Row -1 is the titles. */
void grid_draw_row(const struct grid *grid, const int *widths, ssize_t row,
                   void (*put)(enum style style, const char *text));
