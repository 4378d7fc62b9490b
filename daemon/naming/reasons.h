/* Why a thread was blocked, by one table of rules over its state, system call and frames. */
#pragma once

#include "base/table.h"
#include "bpf/abi/counts.h"
#include "profile/profile.h"

/* `cache` remembers which rules each name matches. It starts empty, and serves one profile. */
enum reason reason_of_wait(struct table *cache, const struct profile *profile, uint32_t stack,
                           const struct wait_detail *wait, bool kernel_thread);
