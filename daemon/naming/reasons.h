/* Why a thread was blocked, by one table of rules over its state, system call and frames. */
#pragma once

#include "base/table.h"
#include "bpf/abi/counts.h"
#include "profile/profile.h"

/* What the futex of a wait for a lock is. */
enum lock_word {
    WORD_IS_LOCK,
    WORD_IN_RWLOCK, /* one of the two in glibc's */
    WORD_OF_WAITER, /* a place to park, which does not tell one lock from another */
};

struct verdict {
    enum reason reason;
    enum lock_word word;
};

/* `cache` remembers which rules each name matches. It starts empty, and serves one profile. */
struct verdict wait_verdict(struct table *cache, const struct profile *profile, uint32_t stack,
                            const struct wait_detail *wait, bool kernel_thread);
