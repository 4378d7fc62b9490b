/* Exponential backoff. */
#pragma once

#include <sys/param.h>

#include "base/units.h"

/* `first`, doubled for each earlier failure, up to `max`. The unit is the caller's. */
static inline int64_t backoff_delay(int64_t first, int64_t max, unsigned earlier_failures) {
    unsigned doublings = MIN(earlier_failures, 63);
    return first > max >> doublings ? max : first << doublings;
}

/* All zeroes is the state after a success. */
struct backoff {
    unsigned failures; /* in a row */
    int64_t until_ns;  /* CLOCK_MONOTONIC: do not try again before this */
};

static inline void backoff_fail(struct backoff *backoff, int64_t first_ns, int64_t max_ns) {
    backoff->until_ns =
        clock_ns(CLOCK_MONOTONIC) + backoff_delay(first_ns, max_ns, backoff->failures++);
}
