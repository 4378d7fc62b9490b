/* Colours. The hue tells what the time went on and the role of the frame; the shade follows only
 * the name, so a function looks the same in every graph. The scripts get these same tables. */
#pragma once

#include "profile/profile.h"

/* Those before ROLE_PROCESS are functions. */
enum role {
    ROLE_USER,
    ROLE_KERNEL,
    ROLE_JIT,
    ROLE_INLINED,
    ROLE_WAKER,
    ROLE_PROCESS,
    ROLE_WAIT,
    ROLE_MARKER,
    ROLE_COUNT,
};

#define SHADE_COUNT 12

/* A differential graph's tones run from 0, vanished, to TONE_NEW. */
#define TONE_UNCHANGED 10
#define TONE_NEW (2 * TONE_UNCHANGED)

extern const char *const color_names[COLOR_COUNT];
extern const char *const role_names[ROLE_COUNT];

enum role role_of(const char *name, enum frame_kind kind);
unsigned shade_of(const char *name);
unsigned tone_of(double before, double after);

/* "#rrggbb". */
struct rgb {
    char text[8];
};

struct rgb palette_color(enum color palette, enum role role, unsigned shade);
struct rgb tone_color(unsigned tone);
