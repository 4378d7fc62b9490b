/* The terminal under ncurses: lines of styled text, and keys. */
#pragma once

#include <wchar.h>

#include "client/render/grid.h"

/* Keys that are no character are above all characters. */
enum press {
    PRESS_NONE = 0x110000, /* the time ran out */
    PRESS_CLOSED,          /* the terminal is gone */
    PRESS_RESIZED,
    PRESS_OPEN, /* Enter */
    PRESS_ESCAPE,
    PRESS_ERASE,
    PRESS_UP,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_FIRST,
    PRESS_LAST,
};

/* False if ncurses does not know the terminal. */
bool screen_open(void);
void screen_close(void);

int screen_width(void);
int screen_height(void);

void screen_clear(void);
void screen_move(int line);
/* Add to the current line what fits of the text. */
void screen_put(enum style style, const char *text);
/* Show the whole line in reverse. */
void screen_highlight(int line);
void screen_show(void);

/* A character or an enum press. Waits without end if `timeout_ms` is negative. */
int screen_key(int timeout_ms);
