/* What the indexer gives up before it reads anything. */
#pragma once

#include <stdint.h>

struct sandbox_limits {
    uint64_t memory_bytes;
    unsigned cpu_seconds;
};

/* From here on: no capabilities, and no system calls but those for memory and for the descriptors
 * of job.h. The others fail with EPERM. */
int sandbox_enter(const struct sandbox_limits *limits);
