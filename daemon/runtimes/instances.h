/* The processes that have a runtime or JIT code, which are the only ones that the recorder keeps
 * anything for: a script, a hint, and the names in a perf map. */
#pragma once

#include "naming/dictionary.h"
#include "runtimes/builds.h"

struct processes;
struct process;

struct processes_options {
    struct capture *capture;
    const struct aging *aging;
    struct builds *builds;
    struct cache *cache;
    /* Called from the event loop when a process has stopped being pending. */
    void (*settled)(void *context);
    void *context;
};

struct processes_status {
    uint64_t perf_maps, perf_map_bytes;
    uint64_t failed_visits;
};

int processes_new(sd_event *event, const struct processes_options *options, struct processes **ret);
void processes_free(struct processes *processes);

void processes_announce(struct processes *processes, const struct process_event *event);

/* Count on-CPU samples towards telling whether a perf map has fallen behind. */
void processes_note_samples(struct processes *processes, const struct raw_stack *stack,
                            uint64_t samples);

/* Have the perf maps read as far as they go now, for what was drained at that time. Times are on
 * CLOCK_MONOTONIC. */
void processes_refresh(struct processes *processes, int64_t drained_ns);
/* Whether anything is yet to be read for what was drained at that time. */
bool processes_pending_since(const struct processes *processes, int64_t drained_ns);

/* Call after each window has finished. */
void processes_expire(struct processes *processes);

struct processes_status processes_status(const struct processes *processes);

/* By thread_labels.process; NULL for any other process. Borrowed until the event loop next runs. */
const struct process *processes_find(struct processes *processes, uint64_t hash);

/* NULL if it only has JIT code. */
const struct runtime *process_runtime(const struct process *process);
/* "" without one. */
const char *process_script(const struct process *process);
/* For the caller to free; or NULL. */
char *process_hint(const struct process *process);
/* False if its perf map does not have the address. */
bool process_describe_jit_code(const struct process *process, uint64_t address,
                               struct source_code *ret);
