#include "processes/prefetch.h"

/* A new process is scanned after each of these. One that ends sooner is not worth indexing. */
static const int64_t scan_delays_ns[] = {10 * NS_PER_MS, 60 * NS_PER_MS};
#define SCANS_MAX 256

struct scan {
    struct task_handle task;
    int64_t exec_ns;
    size_t done; /* of scan_delays_ns */
};

static int64_t scan_due_ns(const struct scan *scan) {
    return scan->exec_ns + scan_delays_ns[scan->done];
}

static void arm_for_next_scan(struct prefetch *prefetch) {
    int64_t next_ns = TIMER_NEVER;
    VECTOR_FOREACH(scan, &prefetch->scans)
        next_ns = MIN(next_ns, scan_due_ns(scan));
    timer_arm(&prefetch->timer, next_ns);
}

static void on_timer(void *context) {
    struct prefetch *prefetch = context;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    VECTOR_FOREACH(scan, &prefetch->scans)
        if (scan_due_ns(scan) <= now_ns) {
            capture_scan_files(prefetch->capture, &scan->task);
            scan->done++;
        }
    VECTOR_RETAIN(scan, &prefetch->scans, scan->done < LENGTH(scan_delays_ns));
    arm_for_next_scan(prefetch);
}

void prefetch_add(struct prefetch *prefetch, const struct task_handle *task) {
    prefetch->requests++;
    if (prefetch->scans.count == SCANS_MAX) /* its files are announced at their first sample */
        return;
    VECTOR_PUSH(&prefetch->scans,
                (struct scan){.task = *task, .exec_ns = clock_ns(CLOCK_MONOTONIC)});
    arm_for_next_scan(prefetch);
}

int prefetch_start(struct prefetch *prefetch, sd_event *event, struct capture *capture) {
    prefetch->capture = capture;
    return timer_add(&prefetch->timer, event, 5 * NS_PER_MS, SD_EVENT_PRIORITY_NORMAL, on_timer,
                     prefetch);
}

void prefetch_clear(struct prefetch *prefetch) {
    timer_remove(&prefetch->timer);
    VECTOR_FREE(&prefetch->scans);
}
