/* Why a thread was blocked, by one table of rules over its state, system call and frames. */
#pragma once

#include "base/table.h"
#include "bpf/abi/counts.h"
#include "profile/profile.h"

/* Remembers which rules each name matches. It serves one profile. */
struct reason_cache {
    struct table by_name;
};

enum reason reason_of_wait(struct reason_cache *cache, const struct profile *profile,
                           uint32_t stack, const struct wait_detail *wait, bool kernel_thread);

void reason_cache_clear(struct reason_cache *cache);
