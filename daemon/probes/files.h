/* The functions of a file, for uprobes. The indexer reads it, and each of these waits for that. */
#pragma once

#include "capture/probes.h"
#include "index/job.h"

struct function_entry {
    struct entry_record record;
    const char *symbol, *demangled;
};

/* `symbols` ends in NULL, and is empty for all. Returns what job_run() does. */
int file_visit_entries(int fd, const char *const *symbols,
                       void (*visit)(void *context, const struct function_entry *entry),
                       void *context);

/* Unless the set has that offset. */
void uprobe_set_add(struct uprobe_set *set, struct uprobe_site site);
void uprobe_set_clear(struct uprobe_set *set);

/* Call `visit` with the path and the link in /proc of each file that a process has mapped as code.
 */
void process_visit_files(pid_t pid,
                         void (*visit)(void *context, const char *path, const char *link),
                         void *context);

/* Open a regular file by what a user calls it: a path, or the name of a program or library, such as
 * "libc". That of a process, or one in its root, comes first. `pid` may be 0. */
int file_open_named(const char *name, pid_t pid);
