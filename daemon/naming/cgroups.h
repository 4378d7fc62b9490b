/* The labels that a thread's cgroup path gives: its systemd unit and its container. */
#pragma once

#include "base/text.h"

/* The innermost systemd unit in a cgroup's path; empty without one. */
struct text cgroup_unit(const char *path);

/* The 64-digit id of the innermost container in it; empty without one. */
struct text cgroup_container(const char *path);
/* The user whose own systemd manages the cgroup, as it does rootless containers; or 0. */
uint32_t cgroup_owner(const char *path);
