/* What a parked goroutine's stack says about its wait. */
#pragma once

#include "bpf/abi/targets.h"
#include "runtimes/runtime.h"

/* The descriptor that it waits for, if any. */
struct goroutine_socket {
    enum target_kind kind;
    uint64_t flags; /* as in struct descriptor_target */
};

struct goroutine_verdict {
    enum reason reason;
    enum goroutine_work work;
};

struct goroutine_verdict goroutine_judge(const struct profile *profile, uint32_t stack,
                                         struct goroutine_socket socket);
/* What becomes of a verdict once the goroutine has been parked for so long. */
struct goroutine_verdict goroutine_age(struct goroutine_verdict verdict, uint32_t parked_s);
