/* Expiry of what the kernel sends only once: stacks, threads, targets, files, functions and
 * processes.
 *
 * An unused entry goes in two steps. It is first retired: the kernel is told to forget it, and will
 * send it again at its next use. Counts that refer to it may still exist then, so it is freed only
 * once the window that was open at its retirement, and the next, have been named. */
#pragma once

#include <stdint.h>

/* Time, in the sequence numbers of windows. */
struct window_clock {
    uint64_t open;     /* the window being counted */
    uint64_t finished; /* the last window that was named: no earlier counts exist */
};

struct expiry {
    uint64_t used;    /* the open window when the entry was last looked up */
    uint64_t retired; /* the open window when it was retired, plus 1; or 0 */
};

enum expiry_step {
    EXPIRY_KEEP,
    EXPIRY_RETIRE,
    EXPIRY_FREE,
};

static inline void expiry_touch(struct expiry *expiry, const struct window_clock *clock) {
    *expiry = (struct expiry){.used = clock->open};
}

/* What to do with the entry now. Call after each window has finished. */
static inline enum expiry_step
expiry_advance(struct expiry *expiry, const struct window_clock *clock, uint64_t idle_windows) {
    if (expiry->retired)
        return clock->finished >= expiry->retired ? EXPIRY_FREE : EXPIRY_KEEP;
    if (clock->open <= expiry->used + idle_windows)
        return EXPIRY_KEEP;
    expiry->retired = clock->open + 1;
    return EXPIRY_RETIRE;
}
