#include "client/render/terminal.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/units.h"

static bool has_colour(void) {
    static int known = -1;
    if (known < 0)
        known = isatty(STDOUT_FILENO) && !*(getenv("NO_COLOR") ?: "") &&
                strcmp(getenv("TERM") ?: "", "dumb") != 0;
    return known;
}

const char *style_code(enum style style) {
    static const char *const codes[STYLE_COUNT] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",     [STYLE_DIM] = "\033[2m",
        [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m",   [STYLE_YELLOW] = "\033[33m",
        [STYLE_BLUE] = "\033[34m", [STYLE_MAGENTA] = "\033[35m", [STYLE_CYAN] = "\033[36m",
    };
    return has_colour() ? codes[style] : "";
}

void style_printf(enum style style, const char *format, ...) {
    if (style != STYLE_PLAIN)
        fputs(style_code(style), stdout);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (style != STYLE_PLAIN)
        fputs(style_code(STYLE_PLAIN), stdout);
}

void style_print_name(enum style style, const char *text) {
    AUTO_FREE char *safe = text_fit(text, TERMINAL_UNLIMITED);
    style_printf(style, "%s", safe);
}

int terminal_width(void) {
    uint64_t columns;
    if (!number_parse(getenv("COLUMNS") ?: "", &columns) && columns > 0)
        return (int)MIN(columns, TERMINAL_UNLIMITED);
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    return TERMINAL_UNLIMITED;
}

void phrase_add(struct phrase *phrase, const char *format, ...) {
    size_t used = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, arguments);
    va_end(arguments);
}

struct bar_text bar_text(double share, int width) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    struct bar_text out = {0};
    char *at = out.text;
    share = share > 0 ? MIN(share, 1) : 0;
    for (int left = ((int)(16 * share * MIN(width, BAR_WIDTH_MAX)) + 1) / 2; left > 0; left -= 8)
        at = stpcpy(at, eighths[MIN(left, 8)]);
    return out;
}

const char *name_without_path(const char *name) {
    size_t path = strcspn(name, " ([<"), host = strcspn(name, "/");
    if (host >= path || !memchr(name, '.', host))
        return name;
    return (const char *)memrchr(name, '/', path) + 1;
}
