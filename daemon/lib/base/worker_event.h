/* A worker whose owner is an event loop. It is apart from worker.h for those that have none. */
#pragma once

#include <systemd/sd-event.h>

#include "base/worker.h"

static inline int on_worker_readable(__attribute__((unused)) sd_event_source *source,
                                     __attribute__((unused)) int fd,
                                     __attribute__((unused)) uint32_t events, void *worker) {
    worker_collect(worker);
    return 0;
}

/* Have the loop collect the worker's tasks. Release the source before freeing the worker. */
static inline int worker_attach(struct worker *worker, sd_event *event, sd_event_source **ret) {
    return sd_event_add_io(event, ret, worker_fd(worker), EPOLLIN, on_worker_readable, worker);
}
