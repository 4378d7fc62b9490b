/* Flame graphs: an SVG of one profile, an SVG of the change between two, and an HTML page to
 * explore. Each is one file that needs no server and no network. The writers leave errors on the
 * stream, for the caller to find when it closes it. */
#pragma once

#include "profile/folded.h"

struct flame_options {
    const char *title;    /* or NULL for one that names the kind */
    const char *subtitle; /* the range and the selection, or NULL */
    unsigned kinds;       /* 1 << kind of what an SVG holds, or what the page starts with */
    struct grouping by;
    bool counts;  /* weights are plain counts from a text file, not microseconds */
    bool reverse; /* merge stacks from their leaves */
    bool icicle;  /* the root at the top */
    bool wakers;  /* a wait goes on into the stack that ended it */
    bool no_idle; /* the page starts without idle waits */
};

/* Sums of the samples' fields, over every stack through one frame. */
struct flame_weight {
    uint64_t total, count;
};

struct flame_diff {
    const struct profile *before, *after;
    /* What each side recorded. With 0 for either, shares are compared in place of rates. */
    double before_seconds, after_seconds;
    /* Whether chance explains the difference, which then has no colour. NULL if it never does. */
    bool (*is_noise)(struct flame_weight before, struct flame_weight after, const void *context);
    const void *context;
};

void flame_write_svg(FILE *out, const struct profile *profile, const struct flame_options *options);

/* Red grew and blue shrank. A stack is as wide as on the side where it is larger, so that one which
 * vanished is still there. */
void flame_write_diff(FILE *out, const struct flame_diff *diff,
                      const struct flame_options *options);

/* The profile's spans are the timeline's columns; with no windows there is no timeline. */
void flame_write_html(FILE *out, const struct profile *profile,
                      const struct flame_options *options);
