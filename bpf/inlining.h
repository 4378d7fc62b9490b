/* How functions are declared in code that compiles both for BPF and, in tests, for the host.
 *
 * In BPF, a SUBPROGRAM is a global function, which the verifier checks once and not at each call;
 * that is why each tests its pointer. */
#pragma once

#ifdef __bpf__
#define SUBPROGRAM __attribute__((noinline))
/* Keeps the compiler from dropping a bounds check that the verifier needs. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
#else
#define SUBPROGRAM static
#define OPAQUE(variable) (void)(variable)
#endif
#define INLINE static inline __attribute__((always_inline))
