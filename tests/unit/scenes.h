/* Simulated threads, recorded window by window as the daemon would, for the search for stalls. */
#pragma once

#include "stalls/stalls.h"
#include "tests/unit/profiles.h"

#define STEPS_MAX 4

/* One wait, or running if it has no reason. */
struct step {
    double ms;
    enum reason reason;
    const char *stack;
    const char *syscall;
    struct who waker;
    uint64_t weight_ms; /* if it is given, the wait is a sample under so high a threshold */
};

/* A thread that repeats its usual steps, each of which varies by half of its length. */
struct actor {
    struct who who;
    struct step usual[STEPS_MAX];
    /* From `at_ms`, which cuts its step short, it takes these exact steps instead. */
    int64_t at_ms;
    struct step once[STEPS_MAX];
    unsigned times;  /* for which it repeats those; once unless given */
    unsigned copies; /* threads like it, with the next tids; one unless given */
    unsigned cpu;
};

/* A sample of the stalls part, as its last window has it. */
struct noted {
    uint32_t tid;
    enum stall_role role;
    enum reason reason;
    bool ongoing;
    int64_t start_ms, length_ms, weight_ms;
};

struct scene {
    const struct actor *actors;
    size_t actor_count;
    int windows;
    uint64_t seed;
    bool with_snapshots; /* a copy of each window is searched when it is half over */

    /* After scene_play(): */
    VECTOR(struct noted) stalls, others;
    uint32_t dropped;
};

#define ACTORS(...)                                \
    .actors = (const struct actor[]){__VA_ARGS__}, \
    .actor_count = LENGTH(((const struct actor[]){__VA_ARGS__}))

void scene_play(struct scene *scene);
void scene_clear(struct scene *scene);
