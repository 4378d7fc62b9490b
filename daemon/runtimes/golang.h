/* What a parked goroutine's stack says about its wait. */
#pragma once

#include "bpf/abi/targets.h"
#include "runtimes/runtime.h"

struct goroutine_verdict {
    enum reason reason;
    enum goroutine_work work;
};

/* `target` is what its descriptor is, and `is_awaited` whether that has a request outstanding. */
struct goroutine_verdict goroutine_judge(const struct profile *profile, uint32_t stack,
                                         enum target_kind target, bool is_awaited);
