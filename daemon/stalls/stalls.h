/* Finds the stalls in each window: waits and unbroken runs that were long for their thread. They go
 * into the window's stalls part, with copies of the records that show their causes. That part is
 * small, so it is never coarsened, and a day of it can be read at once. For one thread. */
#pragma once

#include "profile/profile.h"

struct stall_finder;

struct stall_finder *stall_finder_new(void);
void stall_finder_free(struct stall_finder *finder);
DEFINE_AUTO(stall_finder)

enum window_use {
    WINDOW_NEXT, /* the finder becomes an owner of it, and compares later windows with it */
    WINDOW_LAST, /* no other follows, or it is only a copy of the open window */
};

/* Add the stalls part to a profile of one window, if it has any. It needs both kinds of time and
 * the counters. */
void stall_finder_search(struct stall_finder *finder, struct profile *window, enum window_use use);
