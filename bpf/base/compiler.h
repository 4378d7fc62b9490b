/* How functions are declared in code that compiles both for BPF and, in tests, for the host.
 *
 * In BPF, a SUBPROGRAM is a global function, which the verifier checks once and not at each call;
 * so each must test its pointer for NULL. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#ifdef __bpf__
#include <bpf/bpf_helpers.h>

#define SUBPROGRAM __attribute__((noinline))
/* Keeps the compiler from dropping a bounds check that the verifier needs. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
#else
#define SUBPROGRAM static
#define OPAQUE(variable) (void)(variable)
#endif
#define INLINE static inline __attribute__((always_inline))
/* Keeps rare code out of the way of a path that every context switch takes. */
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define USUALLY(condition) __builtin_expect(!!(condition), 1)

/* What a callback of bpf_loop() returns. The verifier must see that it is 0 or 1, which it cannot
 * where the compiler has concluded as much from a subprogram's code. */
INLINE long loop_ends_if(long condition) {
    OPAQUE(condition);
    return condition & 1;
}

INLINE __u64 min_u64(__u64 one, __u64 other) {
    return one < other ? one : other;
}
