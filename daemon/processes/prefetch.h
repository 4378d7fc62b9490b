/* Has the kernel announce the files that a new process has mapped, once its dynamic loader has had
 * time to work. They can then be indexed before the first sample needs them. */
#pragma once

#include "base/event.h"
#include "base/vector.h"
#include "capture/capture.h"

struct prefetch {
    struct capture *capture;
    VECTOR(struct scan) scans;
    struct timer timer;
    uint64_t requests;
};

int prefetch_start(struct prefetch *prefetch, sd_event *event, struct capture *capture);
void prefetch_clear(struct prefetch *prefetch);

void prefetch_add(struct prefetch *prefetch, const struct task_handle *task);
