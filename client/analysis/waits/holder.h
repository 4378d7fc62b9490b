/* Go's mutexes record no owner. But while goroutines wait for one, its holder is often the only
 * goroutine that is in the same function, past the call that locks. That is an inference. */
#pragma once

#include "client/analysis/waits/chain.h"

/* Samples with their times, and frames with their addresses. */
#define HOLDER_DETAIL                                                                  \
    (DETAIL_SPANS | DETAIL_TIMES | DETAIL_THREADS | DETAIL_STACKS | DETAIL_ADDRESSES | \
     DETAIL_TARGETS)

/* All that a process's goroutines and threads did in a range, at that detail. */
struct profile *holder_read(const struct answer *answer, uint32_t pid, struct span range);

/* The chain of the process's goroutines whose wait for a lock has that excerpt_key(). It has one
 * step, or none. */
struct chain holder_infer(const struct profile *profile, uint32_t pid, uint64_t key,
                          struct arena *arena);

/* The peer that the holder in such a chain mostly waited for, or NULL. */
static inline const char *holder_peer(const struct chain *chain) {
    const struct chain_activity *activity = chain->step_count ? chain->steps->activity : NULL;
    return activity && activity->reason == REASON_NETWORK ? targets_main(&activity->targets) : NULL;
}
