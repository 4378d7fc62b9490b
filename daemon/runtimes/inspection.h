/* Reads a process's command line, its runtime's layout and its perf map, in a child that can be
 * abandoned. The process is neither stopped nor changed. For the event loop's thread alone. */
#pragma once

#include "processes/jit.h"
#include "runtimes/command.h"

struct inspection_request {
    struct jit_process process;
    const struct runtime *runtime; /* to have the command line read; or NULL */

    const struct runtime_build *pending; /* to have the layout read; or NULL */
    uint64_t base;

    bool wants_map;
    int tmp_fd; /* from an earlier inspection, or -1 */
    /* The map is read only if the file has changed since this. */
    struct jit_stamp stamp;
    const struct perf_map *previous;
};

struct inspection_result {
    int error;
    struct command command;
    struct inspected_layout {
        int error; /* negative unless it was read */
        struct runtime_report report;
    } layout;
    int tmp_fd; /* the process's /tmp, if that is newly found and not ours; else negative */
    struct jit_stamp stamp;
    struct perf_map map; /* empty unless it was read */
};

struct inspection;

/* `ended` takes over what the result holds, and may free the inspection. The request is only
 * borrowed for the call. */
int inspection_start(sd_event *event, const struct inspection_request *request,
                     void (*ended)(void *context, const struct inspection_result *result),
                     void *context, struct inspection **ret);
void inspection_free(struct inspection *inspection);
DEFINE_AUTO(inspection)
