/* Counts switches, migrations, faults, cycles and instructions with perf events, as `perf stat`
 * does. */
#pragma once

#include "client/render/record.h"

/* All zeroes has none. */
struct event_counters {
    VECTOR(int) fds[COUNTED_EVENTS];
    bool are_of_threads_by_cpu;
};

/* Count what the request records from now on; or, with a `command` that is not 0, that process from
 * its exec. An event that this host cannot count is left out. */
void event_counters_open(struct event_counters *counters, const struct record_request *request,
                         pid_t command);
/* Read them, and close them. */
void event_counters_take(struct event_counters *counters, struct counted ret[COUNTED_EVENTS]);
