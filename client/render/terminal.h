/* Text on stdout: its width, and colour where that is a terminal and $NO_COLOR is not set. */
#pragma once

#include "base/memory.h"
#include "client/formats/printable.h"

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

/* Print untrusted text, made safe by text_fit(). */
void style_print_name(enum style style, const char *text);

/* The columns that a line may take: $COLUMNS, else the terminal's, else TERMINAL_UNLIMITED. */
#define TERMINAL_UNLIMITED 100000
int terminal_width(void);

/* Text that is built in pieces. All zeroes is an empty one; what does not fit is cut off. */
struct phrase {
    char text[1024];
};
__attribute__((format(printf, 2, 3))) void phrase_add(struct phrase *phrase, const char *format,
                                                      ...);

/* A bar of `share` (0 to 1) of `width` columns, at most BAR_WIDTH_MAX, in eighths of a column. */
#define BAR_WIDTH_MAX 40
struct bar_text {
    char text[3 * BAR_WIDTH_MAX + 1];
};
struct bar_text bar_text(double share, int width);

/* Go names a function by its package's whole path. Where that begins with a host, as in
 * "example.com/shop/cart.Total", this is the part from the package's own name on. */
const char *name_without_path(const char *name);
