/* An excerpt is the few frames of a stack that say where in a program a thread is. Waits with
 * equal excerpts count as the same wait. */
#pragma once

#include "client/analysis/weights.h"

#define EXCERPT_FRAMES 8

/* Leaf first: perhaps the kernel's function, then the call that blocks, the ends of the way
 * through libraries, and the program's own functions. */
struct excerpt {
    uint32_t frames[EXCERPT_FRAMES];
    bool gap_after[EXCERPT_FRAMES]; /* library frames or nameless ones are left out there */
    unsigned count;
    unsigned kernel_count;
    unsigned identifying_count; /* the first frames, by which waits are told apart */
    uint32_t collapsed_caller;  /* a nameless frame that tells them apart too; or 0 */
    unsigned own_count;         /* up to and with the program's first function; or 0 */
};

/* A cache for one profile's excerpts. Set `profile`, and leave the rest zero. */
struct excerpts {
    const struct profile *profile;
    struct table classes, keys;
};

/* Whether the waker was where the wait is, as at a barrier. */
bool excerpt_is_woken_from_its_place(struct excerpts *excerpts, const struct sample *sample);

void excerpts_clear(struct excerpts *excerpts);
#define AUTO_EXCERPTS CLEANUP(excerpts_clear) struct excerpts

/* A stack without user frames has kernel frames whatever `with_kernel` says. */
struct excerpt excerpt_of(struct excerpts *excerpts, uint32_t stack, bool with_kernel);

/* Whether the kernel's frames add anything to the sample's reason and library call. */
bool sample_needs_kernel_frame(const struct profile *profile, const struct sample *sample);

/* Whether it is a thread of Go's scheduler, which has no goroutine to run and polls for them all.
 */
bool sample_is_of_go_poller(const struct profile *profile, const struct sample *sample);

/* The same, if it awaits no answer either. */
bool sample_is_of_idle_go_thread(const struct profile *profile, const struct sample *sample);

/* Equal, in any profile with DETAIL_SERVICES, for threads of one process name, script and unit. */
uint64_t program_key(const struct profile *profile, uint32_t thread);

/* The string that names the lock which it waited for, or 0. */
uint32_t sample_lock(const struct profile *profile, const struct sample *sample);

/* Equal, in any such profile, for one program, reason, excerpt and lock. Never 0. The stack does
 * not count for running or for waiting for a CPU. */
uint64_t excerpt_key(struct excerpts *excerpts, const struct sample *sample);

/* The same for the stack from which the sample's waker woke it. */
uint64_t excerpt_waker_key(struct excerpts *excerpts, const struct sample *sample);
