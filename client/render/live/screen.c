#include "client/render/live/screen.h"

#include <curses.h>
#include <poll.h>

#define ESCAPE 27
#define DELETE 127
#define ESCAPE_DELAY_MS 25

static SCREEN *screen;
static attr_t attributes[STYLE_COUNT] = {[STYLE_BOLD] = A_BOLD, [STYLE_DIM] = A_DIM};
static int room; /* left on the current line */

static void start_colours(void) {
    static const short colours[STYLE_COUNT] = {
        [STYLE_RED] = COLOR_RED,   [STYLE_GREEN] = COLOR_GREEN,     [STYLE_YELLOW] = COLOR_YELLOW,
        [STYLE_BLUE] = COLOR_BLUE, [STYLE_MAGENTA] = COLOR_MAGENTA, [STYLE_CYAN] = COLOR_CYAN,
    };
    start_color();
    use_default_colors();
    for (int style = STYLE_RED; style < STYLE_COUNT; style++) {
        init_pair((short)style, colours[style], -1);
        attributes[style] = COLOR_PAIR(style);
    }
}

bool screen_open(void) {
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return false;
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MS);
    if (has_colors() && *style_code(STYLE_RED))
        start_colours();
    return true;
}

void screen_close(void) {
    endwin();
    delscreen(MOVE(screen));
}

int screen_width(void) {
    return COLS;
}

int screen_height(void) {
    return LINES;
}

void screen_clear(void) {
    erase();
}

void screen_move(int line) {
    room = move(line, 0) == OK ? COLS : 0;
}

void screen_put(enum style style, const char *text) {
    AUTO_FREE char *fitted = text_fit(text, room);
    room -= text_width(fitted);
    attrset(attributes[style]);
    addstr(fitted);
}

void screen_highlight(int line) {
    mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
}

void screen_show(void) {
    refresh();
}

int screen_key(int timeout_ms) {
    static const int presses[][2] = {
        {KEY_RESIZE, PRESS_RESIZED}, {KEY_ENTER, PRESS_OPEN},    {KEY_BACKSPACE, PRESS_ERASE},
        {KEY_UP, PRESS_UP},          {KEY_DOWN, PRESS_DOWN},     {KEY_LEFT, PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT},    {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_FIRST},     {KEY_END, PRESS_LAST},
    };
    timeout(timeout_ms);
    wint_t key;
    int result = get_wch(&key);
    if (result == ERR) {
        struct pollfd input = {.fd = STDIN_FILENO};
        return poll(&input, 1, 0) > 0 ? PRESS_CLOSED : PRESS_NONE;
    }
    if (result != KEY_CODE_YES)
        return key == '\n'                    ? PRESS_OPEN
               : key == ESCAPE                ? PRESS_ESCAPE
               : key == DELETE || key == '\b' ? PRESS_ERASE
                                              : (int)key;
    for (size_t i = 0; i < LENGTH(presses); i++)
        if (presses[i][0] == (int)key)
            return presses[i][1];
    return PRESS_NONE;
}
