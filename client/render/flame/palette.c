#include "client/render/flame/palette.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

const char *const color_names[COLOR_COUNT] = {"warm", "cool", "green"};

const char *const role_names[ROLE_COUNT] = {
    "user", "kernel", "JIT", "inlined", "waker", "process", "wait", "marker",
};

/* Degrees and percentages. Every lightness keeps dark text readable. */
struct hsl {
    double hue, saturation, lightness;
};

static const struct hsl bases[ROLE_COUNT][COLOR_COUNT] = {
    [ROLE_USER] = {{16, 92, 68}, {212, 82, 72}, {128, 46, 63}},
    [ROLE_KERNEL] = {{42, 95, 63}, {181, 54, 62}, {78, 58, 62}},
    [ROLE_JIT] = {{346, 84, 76}, {254, 76, 80}, {164, 54, 55}},
    [ROLE_INLINED] = {{22, 92, 85}, {208, 80, 87}, {124, 48, 85}},
    [ROLE_WAKER] = {{40, 30, 76}, {40, 30, 76}, {40, 30, 76}},
    [ROLE_PROCESS] = {{24, 30, 78}, {216, 28, 79}, {120, 14, 76}},
    [ROLE_WAIT] = {{226, 46, 68}, {226, 46, 68}, {226, 46, 68}},
    [ROLE_MARKER] = {{24, 14, 85}, {216, 16, 85}, {120, 7, 85}},
};

enum role role_of(const char *name, enum frame_kind kind) {
    static const enum role roles[] = {
        [FRAME_NATIVE] = ROLE_USER,     [FRAME_KERNEL] = ROLE_KERNEL,   [FRAME_JIT] = ROLE_JIT,
        [FRAME_INTERPRETED] = ROLE_JIT, [FRAME_INLINED] = ROLE_INLINED, [FRAME_WAKER] = ROLE_WAKER,
    };
    if (kind != FRAME_MARKER)
        return roles[kind];
    if (strncmp(name, "[wait:", strlen("[wait:")) == 0)
        return ROLE_WAIT;
    return name[0] == '[' || strcmp(name, "--") == 0 ? ROLE_MARKER : ROLE_PROCESS;
}

unsigned shade_of(const char *name) {
    return XXH3_64bits(name, strlen(name)) % SHADE_COUNT;
}

unsigned tone_of(double before, double after) {
    double change = fabs(after - before) / fmax(before, after);
    /* Scaling leaves equal weights a rounding error apart. */
    if (!(change > 1e-9))
        return TONE_UNCHANGED;
    unsigned steps = (unsigned)ceil(change * TONE_UNCHANGED);
    return after > before ? TONE_UNCHANGED + steps : TONE_UNCHANGED - steps;
}

/* The conversion that CSS Color 4 defines. Not every SVG viewer reads hsl(). */
static struct rgb color_of(struct hsl hsl) {
    static const int offsets[] = {0, 8, 4};
    double light = hsl.lightness / 100, reach = hsl.saturation / 100 * fmin(light, 1 - light);
    uint8_t rgb[3];
    for (size_t i = 0; i < LENGTH(rgb); i++) {
        double k = fmod(offsets[i] + hsl.hue / 30, 12);
        rgb[i] = lround(255 * (light - reach * fmax(-1, fmin(fmin(k - 3, 9 - k), 1))));
    }
    struct rgb color;
    snprintf(color.text, sizeof(color.text), "#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
    return color;
}

struct rgb palette_color(enum color palette, enum role role, unsigned shade) {
    /* Shade 0 is the middle of the range, and stands for it in legends. */
    static const double hues[] = {0, -5, 5}, lightnesses[] = {0, -4, 2, 5};
    struct hsl hsl = bases[role][palette];
    if (role < ROLE_PROCESS) {
        hsl.hue += hues[shade % LENGTH(hues)];
        hsl.lightness += lightnesses[shade / LENGTH(hues)];
    }
    return color_of(hsl);
}

struct rgb tone_color(unsigned tone) {
    if (tone == TONE_UNCHANGED)
        return color_of((struct hsl){220, 6, 88});
    double strength = fabs((double)tone - TONE_UNCHANGED) / TONE_UNCHANGED;
    return color_of((struct hsl){tone > TONE_UNCHANGED ? 4 : 216, 88, 92 - 28 * strength});
}
