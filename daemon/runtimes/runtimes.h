/* All that is known of the language runtimes in use: their builds, the interpreted functions that
 * the kernel has described, and their instances. An instance is a process that has a runtime or JIT
 * code; nothing is kept for any other process. Times are on CLOCK_MONOTONIC. */
#pragma once

#include "capture/capture.h"
#include "capture/expiry.h"
#include "runtimes/builds.h"

struct runtimes;
struct instance;

struct runtimes_options {
    struct capture *capture;
    const struct window_clock *clock;
    struct cache *cache;
    /* Called from the event loop when runtimes_pending_since() may have become false. */
    void (*settled)(void *context);
    /* The kernel has been told how to walk this process's generated code. Earlier walks had no
     * layout, or another process's. */
    void (*became_walkable)(void *context, pid_t pid);
    void *context;
};

struct runtimes_status {
    const struct builds *builds; /* borrowed */
    uint64_t functions, functions_dropped;
    uint64_t perf_maps, perf_map_bytes, failed_inspections;
};

int runtimes_new(sd_event *event, const struct runtimes_options *options, struct runtimes **ret);
void runtimes_free(struct runtimes *runtimes);
/* Call after each window has finished. */
void runtimes_expire(struct runtimes *runtimes);
struct runtimes_status runtimes_status(const struct runtimes *runtimes);

/* Builds */

const struct builds *runtimes_builds(const struct runtimes *runtimes);
/* As in struct mapped_files_options. The kernel is told of the build. */
uint32_t runtimes_update_build(struct runtimes *runtimes, uint32_t old_build, struct image *image);

/* Interpreted functions */

void runtimes_add_function(struct runtimes *runtimes, const struct code_event *event);
/* For an interpreted frame; NULL if its function could not be read or kept. Borrowed until
 * runtimes_expire(). */
const struct source_function *runtimes_find_function(struct runtimes *runtimes, uint64_t frame);
/* Likewise, the runtime that the function belongs to. */
const struct runtime *runtimes_of_frame(const struct runtimes *runtimes, uint64_t frame);

/* Instances */

void runtimes_add_instance(struct runtimes *runtimes, const struct process_event *event);
/* Count on-CPU samples of a stack, which show whether the process's perf map is out of date. */
void runtimes_note_samples(struct runtimes *runtimes, uint64_t process, const uint64_t *frames,
                           size_t depth, uint64_t samples);
/* Have the perf maps and missing layouts read again, for what was drained at that time. */
void runtimes_refresh(struct runtimes *runtimes, int64_t drained_ns);
/* Whether anything is yet to be read for the counts that were drained at that time. */
bool runtimes_pending_since(const struct runtimes *runtimes, int64_t drained_ns);

/* Whether a process's layout is likely to be read soon. */
bool runtimes_await_layout(const struct runtimes *runtimes);

/* By thread_labels.process; or NULL. Borrowed until the event loop next runs. */
const struct instance *runtimes_find_instance(struct runtimes *runtimes, uint64_t process);

/* NULL if the process only has JIT code. */
const struct runtime *instance_runtime(const struct instance *instance);
/* "" without one. */
const char *instance_script(const struct instance *instance);
/* What the process needs for better stacks, for the caller to free; or NULL. */
char *instance_hint(const struct instance *instance);
/* False if its perf map does not have the address. */
bool instance_describe_jit_code(const struct instance *instance, uint64_t address,
                                struct source_function *ret);
