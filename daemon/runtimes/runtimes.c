#include "runtimes/internal.h"

int runtimes_new(sd_event *event, const struct runtimes_options *options, struct runtimes **ret) {
    struct runtimes *runtimes = NEW(struct runtimes);
    runtimes->event = event;
    runtimes->options = *options;
    int r = timer_add(&runtimes->timer, event, TIMER_EXACT_NS, SD_EVENT_PRIORITY_NORMAL,
                      instances_dispatch, runtimes);
    if (r < 0)
        runtimes_free(runtimes);
    else
        *ret = runtimes;
    return r;
}

void runtimes_free(struct runtimes *runtimes) {
    if (!runtimes)
        return;
    instances_clear(runtimes);
    functions_clear(runtimes);
    builds_clear(&runtimes->builds);
    timer_remove(&runtimes->timer);
    free(runtimes);
}

void runtimes_expire(struct runtimes *runtimes) {
    functions_expire(runtimes);
    instances_expire(runtimes);
}

struct runtimes_status runtimes_status(const struct runtimes *runtimes) {
    struct runtimes_status status = {
        .builds = &runtimes->builds,
        .functions = runtimes->functions.count,
        .functions_dropped = runtimes->functions_dropped,
        .failed_inspections = runtimes->failed_inspections,
    };
    instances_count_perf_maps(runtimes, &status);
    return status;
}

const struct builds *runtimes_builds(const struct runtimes *runtimes) {
    return &runtimes->builds;
}

uint32_t runtimes_update_build(struct runtimes *runtimes, uint32_t old_build, struct image *image) {
    struct builds *builds = &runtimes->builds;
    builds_release(builds, old_build);
    uint32_t build = image ? builds_recognise(builds, image) : 0;
    if (build)
        capture_set_runtime(runtimes->options.capture, build,
                            &builds->by_number[build].report.entry);
    return build;
}
