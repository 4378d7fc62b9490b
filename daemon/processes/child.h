/* Work that may block for ever on a profiled process (its files, its memory), done in a forked
 * child that can be abandoned. For the event loop's thread alone. SIGCHLD must not be ignored. */
#pragma once

#include <systemd/sd-event.h>

#include "base/memory.h"

struct child;

struct child_options {
    /* Called in the child, which sees a copy of our memory. Returns 0 or -errno. Larger results go
     * through a kept descriptor or a MAP_SHARED mapping. */
    int (*run)(void *context);
    /* Called once from the event loop with what `run` returned, -ETIME after the deadline, or
     * -EOWNERDEAD if a signal ended the child. It may free the child. After -ETIME the child may
     * still write to what it shares, so do not use that again. */
    void (*ended)(void *context, int result);
    void *context;
    /* All other descriptors are closed in the child; 0 to 2 are /dev/null. */
    const int *kept_fds;
    size_t kept_count;
    int64_t deadline_ns; /* from now */
};

/* -EAGAIN while too many abandoned children have yet to die. */
int child_start(sd_event *event, const struct child_options *options, struct child **ret);
/* A child that still runs is killed without waiting for it, and `ended` is not called. */
void child_free(struct child *child);
DEFINE_AUTO(child)

/* Call in a child before it starts an indexer, so that the indexer cannot use up the CPU quota that
 * it shares with the event loop. */
void child_limit_cpus(void);

pid_t child_pid(const struct child *child);
/* Whether that child has yet to die. This works also after it has been freed. */
bool child_is_running(pid_t pid);
