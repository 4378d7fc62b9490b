/* Flame graphs: an SVG of one profile, an SVG of the change between two, and an HTML page to
 * explore. Each is one file that needs no server and no network. The writers leave errors on the
 * stream, for the caller to find when it closes it. */
#pragma once

#include "client/analysis/diff.h"

struct flame_options {
    const char *title;    /* or NULL for one that names the kind */
    const char *subtitle; /* the range and the selection, or NULL */
    struct span covered;  /* the range that the page's timeline spans */
    unsigned kinds;       /* 1 << kind of what an SVG holds, or what the page starts with */
    unsigned offered;     /* those that the page has buttons for */
    const char *probe;    /* whose calls it has, or NULL */
    struct grouping by;
    bool counts;  /* weights are plain counts from a text file, not microseconds */
    bool reverse; /* merge stacks from their leaves */
    bool icicle;  /* the root at the top */
    bool wakers;  /* a wait goes on into the stack that ended it */
    bool no_idle; /* the page starts without idle waits */
};

void flame_write_svg(FILE *out, const struct profile *profile, const struct flame_options *options);

/* Red grew and blue shrank. A stack is as wide as on the side where it is larger, so that one which
 * vanished is still there. A change inside sampling noise has no colour, unless `color_noise` is
 * set. */
void flame_write_diff(FILE *out, const struct comparison *comparison, bool color_noise,
                      const struct flame_options *options);

/* The profile's spans are the timeline's columns; with no windows there is no timeline. */
void flame_write_html(FILE *out, const struct profile *profile,
                      const struct flame_options *options);
