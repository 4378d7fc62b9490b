/* The host's own counters, from /proc/stat. */
#pragma once

#include "profile/profile.h"

struct host_totals {
    uint64_t values[HOST_COUNTER_COUNT];
};

/* Add to `counters` what has been counted since `totals`, and bring those up to date. */
void host_count(struct host_totals *totals, uint64_t counters[HOST_COUNTER_COUNT]);
