/* Attaches a recording's uprobes to each of its processes, so that no other process pays for them.
 * Threads do the work, since it reads the processes' files and waits for the kernel. Call these
 * from the event loop's thread. */
#pragma once

#include <systemd/sd-event.h>

#include "capture/capture.h"

#define RETURNS_ARE_FILTERED                                                                   \
    "on this kernel -e alloc could kill such a process: use -e brk,mmap, or Linux 6.12.14 or " \
    "6.13.3 and later"

struct uprobes;

/* With `of_host`, each file is probed once, for all processes. */
int uprobes_new(sd_event *event, const struct capture *capture, const struct probe_options *options,
                bool of_host, struct uprobes **ret);
/* Detaches them all, and waits for that. */
void uprobes_free(struct uprobes *uprobes);

/* Attach what a process lacks: the named probes, and those of each allocator that it has mapped. */
void uprobes_update(struct uprobes *uprobes, pid_t pid);
/* For one that has ended, or whose main thread has been replaced. */
void uprobes_forget(struct uprobes *uprobes, pid_t pid);
/* Begin to detach them all, for good. */
void uprobes_detach(struct uprobes *uprobes);

/* Whether an update is still to be done. */
bool uprobes_busy(const struct uprobes *uprobes);

struct uprobes_status {
    bool found_allocator;
    int error; /* the first with which a living process could not be probed; it has been logged */
};

struct uprobes_status uprobes_status(const struct uprobes *uprobes);
