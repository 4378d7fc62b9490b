/* A weight, broken down by thread and by stack; and the threads and the typical stack that results
 * show for it. Those are copied into an arena, so they outlive the profile that they came from. */
#pragma once

#include "client/analysis/arena.h"
#include "client/analysis/waits/excerpt.h"

/* All zeroes is an empty one. */
struct breakdown {
    struct table threads, stacks; /* weights, by the profile's index */
    uint64_t total;
};

void breakdown_add(struct breakdown *breakdown, uint32_t thread, uint32_t stack, uint64_t weight);
void breakdown_clear(struct breakdown *breakdown);
#define AUTO_BREAKDOWN CLEANUP(breakdown_clear) struct breakdown

struct named_thread {
    uint32_t pid, tid;
    const char *comm, *name;
    const char *program;       /* `comm`, or the whole name that it is the start of */
    const char *script, *unit; /* or NULL */
};
typedef VECTOR(struct named_thread) thread_list;

static inline bool thread_is_of_goroutines(const struct named_thread *thread) {
    return !thread->tid && strcmp(thread->name, GOROUTINES_THREAD) == 0;
}

/* Some goroutines, as readings found them. All zeroes for threads. */
struct parked {
    double goroutines;  /* at a time, on average */
    uint32_t longest_s; /* one had been parked for so long, or longer */
};

struct named_frame {
    const char *text; /* as in folded text */
    enum frame_kind kind;
    /* Only in an excerpt: */
    bool first_own; /* the innermost function of the program itself */
    bool gap_after; /* some of its callers are left out */
};
typedef VECTOR(struct named_frame) frame_list; /* leaf first */

struct typical_stack {
    frame_list excerpt, whole;
};

const char *string_copy(struct arena *arena, const struct profile *profile, uint32_t string);
struct named_thread named_thread_of(struct arena *arena, const struct profile *profile,
                                    uint32_t thread);
frame_list frame_list_of(struct arena *arena, const struct profile *profile, uint32_t stack);

/* Each thread once, from the heaviest. */
thread_list breakdown_threads(const struct breakdown *breakdown, const struct profile *profile,
                              struct arena *arena);

/* The heaviest stack, with as much of its excerpt as nearly all of the weight shares. */
struct typical_stack breakdown_heaviest_stack(const struct breakdown *breakdown,
                                              struct excerpts *excerpts, bool with_kernel,
                                              struct arena *arena);

/* That, if the threads were blocked as in `sample`. If they were running or runnable, their leaves
 * vary, so it is the deepest stack that more than half of the weight passes through. */
struct typical_stack breakdown_typical_stack(const struct breakdown *breakdown,
                                             struct excerpts *excerpts, const struct sample *sample,
                                             struct arena *arena);

/* The same, but what it shows holds for nearly all of the weight. */
struct typical_stack breakdown_shared_stack(const struct breakdown *breakdown,
                                            struct excerpts *excerpts, const struct sample *sample,
                                            struct arena *arena);
