/* A thread that waits for one of HotSpot's monitors wakes by a timer every second, only to look and
 * to wait again. The program sees one wait, so such tries are joined, also from one window to the
 * next. A timeout that the program does see ends its wait. */
#pragma once

#include "base/table.h"
#include "profile/times.h"

/* What is known of the waits that were going on when the last window ended. All zeroes is none. */
struct tries {
    VECTOR(struct tried_wait) waits;
    struct table positions; /* by tid */
};

/* `records` are a window's timed waits in stacks that have STACK_RETRIES. `before` may be `ret`. */
void tries_join(const struct tries *before, struct profile *profile, sample_vector *records,
                struct tries *ret);
void tries_clear(struct tries *tries);
