/* What runtimes.c, functions.c and instances.c share. */
#pragma once

#include "base/event.h"
#include "base/table.h"
#include "runtimes/runtimes.h"

struct runtimes {
    sd_event *event;
    struct runtimes_options options;
    struct builds builds;

    /* functions.c */
    struct table functions; /* by id */
    size_t function_bytes;
    uint64_t functions_dropped; /* for want of room */

    /* instances.c */
    struct table instances;         /* by thread_labels.process */
    VECTOR(struct instance *) busy; /* those that await an inspection or have one running */
    struct timer timer;             /* calls instances_dispatch() */
    unsigned inspections, held_tmp_fds;
    uint64_t failed_inspections;
};

void functions_expire(struct runtimes *runtimes);
void functions_clear(struct runtimes *runtimes);

/* Start the inspections that are due. `context` is the struct runtimes. */
void instances_dispatch(void *context);
void instances_expire(struct runtimes *runtimes);
void instances_count_perf_maps(const struct runtimes *runtimes, struct runtimes_status *status);
void instances_clear(struct runtimes *runtimes);
