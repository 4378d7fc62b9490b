/* The host's own counters, from /proc. */
#pragma once

#include "profile/profile.h"

struct host_totals {
    uint64_t values[HOST_COUNTER_COUNT];
};

/* Add to the window what has been counted since `totals`, and bring those up to date. Also sets the
 * window's memory. */
void host_count(struct host_totals *totals, struct window *window);
