/* Holds the host's recorded waits to their budget. All threads share one quota, and each raises its
 * own threshold to meet it. So the busiest threads lose detail, and quiet threads keep theirs. */
#pragma once

#include "base/memory.h"

/* Waits to record for one thread in a second. */
#define THREAD_QUOTA_MIN 2
#define THREAD_QUOTA_MAX 256

/* `rate` and `budget` are the whole host's, in a second. */
static inline uint32_t thread_quota_next(uint64_t quota, uint64_t rate, uint64_t budget) {
    if (rate > budget)
        quota = MIN(quota, rate) * budget / rate * 3 / 4;
    else if (2 * rate < budget)
        quota += (quota + 1) / 2;
    return MIN(MAX(quota, THREAD_QUOTA_MIN), THREAD_QUOTA_MAX);
}
