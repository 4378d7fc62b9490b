/* The columns of the page's timeline. */
#pragma once

#include "profile/profile.h"

/* All zeroes is no timeline. */
struct columns {
    /* In order. One ends where the next starts, unless the recording has a gap there. */
    VECTOR(struct span) spans;
    uint32_t *of_span; /* the column of each of the profile's spans */
};

/* One column for each span and each window without samples; in a long or large profile, one for
 * several. None if the profile has no windows. The first and the last are cut to `covered`. */
struct columns columns_of(const struct profile *profile, struct span covered);
void columns_clear(struct columns *columns);
