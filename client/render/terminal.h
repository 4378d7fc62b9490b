/* Text on stdout: its width, and colour where that is a terminal and $NO_COLOR is not set. */
#pragma once

#include "base/memory.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_BLUE,
    STYLE_MAGENTA,
    STYLE_CYAN,
    STYLE_COUNT,
};

/* The escape sequence that switches to the style, or "" without colour. */
const char *style_code(enum style style);
__attribute__((format(printf, 2, 3))) void style_printf(enum style style, const char *format, ...);

/* The columns that a line may take: $COLUMNS, else the terminal's, else TERMINAL_UNLIMITED. */
#define TERMINAL_UNLIMITED 100000
int terminal_width(void);

/* The columns that UTF-8 text takes. */
int text_width(const char *text);

/* A copy of at most `width` columns, ending in an ellipsis if it was cut. Characters that a
 * terminal would act on, or cannot show, become '?'. The caller frees it. */
char *text_fit(const char *text, int width);

/* A bar of `share` (0 to 1) of `width` columns, at most BAR_WIDTH_MAX, in eighths of a column. */
#define BAR_WIDTH_MAX 40
struct bar_text {
    char text[3 * BAR_WIDTH_MAX + 1];
};
struct bar_text bar_text(double share, int width);
