/* The capabilities that the daemon needs, and giving up the rest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct privilege {
    const char *name;
    const char *purpose; /* can follow "needed to" */
    int capability;
    bool essential; /* without it nothing is recorded; without the others, less is named */
};

/* What this host demands. CAP_SYS_ADMIN is among them only where perf_event_paranoid reserves
 * perf_event_open for it. The array is static. */
const struct privilege *privileges_needed(size_t *ret_count);

bool privilege_held(int capability);

/* Keep only privileges_needed() and those with a bit in `also_kept`, for good, and let no program
 * that this process runs inherit any. Capabilities belong to threads: call this before starting
 * one. Logs its errors. */
int privileges_drop(uint64_t also_kept);

/* The number in /proc/sys/NAME, or `absent`. */
long sysctl_number(const char *name, long absent);
