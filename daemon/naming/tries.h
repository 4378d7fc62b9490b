/* A thread that waits for a lock may wake by a timer, only to look and to wait again. HotSpot's do
 * so every second. Such tries are joined into one wait, also from one window to the next. */
#pragma once

#include "base/table.h"
#include "profile/times.h"

/* What is known of the waits that were going on when the last window ended. All zeroes is none. */
struct tries {
    VECTOR(struct tried_wait) waits;
    struct table positions; /* by tid */
};

/* `records` are a window's timed waits for locks. `before` may be `ret`. */
void tries_join(const struct tries *before, struct profile *profile, sample_vector *records,
                struct tries *ret);
void tries_clear(struct tries *tries);
