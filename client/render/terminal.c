#include "client/render/terminal.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/buffer.h"
#include "base/units.h"

#define ELLIPSIS "…"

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

int terminal_width(void) {
    uint64_t columns;
    if (!number_parse(getenv("COLUMNS") ?: "", &columns) && columns > 0)
        return (int)MIN(columns, TERMINAL_UNLIMITED);
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    return TERMINAL_UNLIMITED;
}

struct glyph {
    size_t size; /* in the text */
    int width;
    bool shown; /* else '?' stands for it */
};

static bool reorders_text(wchar_t character) {
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static struct glyph glyph_at(const char *text) {
    wchar_t character;
    size_t size = mbrtowc(&character, text, MB_CUR_MAX, &(mbstate_t){0});
    if (size > MB_CUR_MAX)
        return (struct glyph){.size = 1, .width = 1};
    int width = reorders_text(character) ? -1 : wcwidth(character);
    return (struct glyph){.size = size, .width = width < 0 ? 1 : width, .shown = width >= 0};
}

int text_width(const char *text) {
    int width = 0;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.size;
    }
    return width;
}

char *text_fit(const char *text, int width) {
    bool cut = text_width(text) > width;
    struct buffer out = {0};
    for (int room = width - cut; *text;) {
        struct glyph glyph = glyph_at(text);
        if ((room -= glyph.width) < 0)
            break;
        buffer_append(&out, glyph.shown ? text : "?", glyph.shown ? glyph.size : 1);
        text += glyph.size;
    }
    if (cut && width > 0)
        buffer_append(&out, ELLIPSIS, strlen(ELLIPSIS));
    buffer_uint(&out, 0, 1);
    return (char *)out.bytes;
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
