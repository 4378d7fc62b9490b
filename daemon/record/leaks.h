/* The allocations that are still held when a recording ends. Each is stored in the window in which
 * it was made, so a range selects by age, and a timeline shows when the memory was taken. */
#pragma once

#include "capture/capture.h"
#include "naming/raw_window.h"

/* All zeroes is ready for use. */
struct leaks {
    VECTOR(struct past_window {
        struct window window;
        int64_t end_monotonic_ns;
    }) windows;
    struct table shortened; /* the hash of a stack → that of what its process's share left of it */
    struct table ended;     /* the hash of a process → when it ended */
    struct table released;  /* the same for those whose memory is no leak */
};

void leaks_note_window(struct leaks *leaks, const struct raw_window *raw);
void leaks_note_shortened(struct leaks *leaks, uint64_t stack, uint64_t shortened);
/* What a process held at its end is a leak only if the recording is of that process. A server's
 * worker, or a shell that calls exec, need not free what goes with it anyway. */
void leaks_note_end(struct leaks *leaks, uint64_t process, int64_t time_ns);
void leaks_release(struct leaks *leaks, uint64_t process);

/* Make room in the kernel, if it needs that, by dropping what can no longer count. */
void leaks_prune(struct leaks *leaks, struct capture *capture);

/* Call `take` with each of the windows, in order, with its leaks alone. */
void leaks_collect(struct leaks *leaks, struct capture *capture,
                   void (*take)(void *context, const struct raw_window *raw), void *context);

void leaks_clear(struct leaks *leaks);
