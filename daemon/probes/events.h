/* From the events that a user names to what is recorded. Errors are logged; -EINVAL is the user's.
 */
#pragma once

#include "base/options.h"
#include "capture/probes.h"

/* Start with the scope set in `options`, and the rest zero. */
struct event_choice {
    struct probe_options options;
    unsigned parts;    /* of the store */
    string_list names; /* of the kinds, as --kind takes them; borrowed */
};

/* The name must outlive the choice. */
int event_choice_add(struct event_choice *choice, const char *name);
void event_choice_clear(struct event_choice *choice);

/* Print those that match a glob. Functions are listed only for one that starts with "kprobe:" or
 * "uprobe:FILE:". */
int events_list(const char *pattern, pid_t pid);
