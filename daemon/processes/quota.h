/* Keeps indexers from using up the CPU quota that they share with the event loop. Once a cgroup has
 * spent a period's quota, all of it stops until the next, and many CPUs can spend it in an instant.
 * Priority does not help against that; running on few CPUs does. */
#pragma once

/* The whole CPUs, at least 1, that the quotas of a cgroup v2 directory and of those above it allow;
 * 0 without a quota. `root` is where the hierarchy is mounted, and `path` begins with a slash. */
unsigned quota_cpus(const char *root, const char *path);

/* If this process has a quota: confine it and its future children to as many CPUs as that allows,
 * from `first_cpu` on, at a lower priority than the event loop. */
void quota_confine(int first_cpu);
