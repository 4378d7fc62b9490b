/* The names of containers and their pods, by id. Each is looked up once, by a child. */
#pragma once

#include "base/table.h"
#include "capture/capture.h"
#include "capture/expiry.h"
#include "processes/container_files.h"
#include "processes/errands.h"

struct containers {
    const struct window_clock *clock;
    struct errands *errands;
    struct table by_id;
};

/* It must not move afterwards. `settled` is called from the event loop when names have come. */
void containers_start(struct containers *containers, sd_event *event,
                      const struct window_clock *clock, void (*settled)(void *context),
                      void *context);
void containers_clear(struct containers *containers);

/* For a thread that the kernel has announced. Queues an errand if its container is new. */
void containers_note(struct containers *containers, const char *cgroup, const char *hostname);

/* Of the cgroup's container. Borrowed until containers_expire(). */
struct container_labels {
    const char *name, *pod; /* empty if they are not known */
} containers_find(struct containers *containers, const char *cgroup);

/* Call after each window has finished. */
void containers_expire(struct containers *containers);
