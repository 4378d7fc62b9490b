/* A thread's labels that are derived from others. */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "base/worker.h"

/* The innermost systemd unit in a cgroup's path; empty without one. */
struct text cgroup_unit(const char *path);

/* The 64-digit id of the innermost container in it; empty without one. */
struct text cgroup_container(const char *path);

/* Names from /etc/passwd alone: a directory service can block, and the daemon must not. */
struct users {
    struct table names;
    struct worker *worker;
    struct passwd_reading *reading;
};

/* Have a thread read the file again if it has changed. If that is slow, the names stay as they are
 * until a later call. */
void users_refresh(struct users *users);

/* NULL for a uid without a name. Borrowed until the next refresh. */
const char *users_name(const struct users *users, uint32_t uid);

void users_clear(struct users *users);
