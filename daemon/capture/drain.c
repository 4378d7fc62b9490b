/* Takes events, counts and sweeps out of the kernel. */
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "capture/internal.h"
#include "capture/wait_quota.h"

/* A batch must hold a whole bucket of the map, and these are far shorter. */
#define BATCH_ENTRIES 256

/* Half of the kernel's buffer for an iterator. A read that filled it would make the kernel discard
 * a row and run the program again for that thread, whose wait it has already claimed. */
#define SWEEP_READ_BYTES 16384

/* Fewer keys are not worth a drain of their own. */
#define EARLY_DRAIN_KEYS_MIN 1024

struct path_text {
    char text[sizeof(struct reversed_path) + 2];
};

static struct path_text path_unreverse(const struct reversed_path *path) {
    struct path_text out = {"/"};
    size_t size = MIN(path->size, sizeof(path->components));
    /* Each NUL becomes a slash, so the text is as long as the components. */
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(path->components + at, size - at - 1);
        char *component = out.text + size - at - length;
        component[-1] = '/';
        memcpy(component, path->components + at, length);
        at += length + 1;
    }
    return out;
}

static int on_event(void *context, void *bytes, size_t size) {
    struct capture *capture = context;
    const struct capture_sink *sink = capture->sink;
    const struct thread_event *thread = bytes;
    const struct file_event *file = bytes;
    const struct target_event *target = bytes;
    switch ((enum event_type)thread->type) {
    case EVENT_STACK:
        sink->stack(sink->context, bytes);
        break;
    case EVENT_THREAD:
        sink->thread(sink->context, thread, path_unreverse(&thread->cgroup).text);
        break;
    case EVENT_FILE:
        sink->file(sink->context, file, path_unreverse(&file->path).text);
        break;
    case EVENT_SCAN:
        sink->scan(sink->context, bytes);
        break;
    case EVENT_SLEEPER:
        sink->sleeper(sink->context, bytes);
        break;
    case EVENT_EXIT:
        sink->exit(sink->context, bytes);
        break;
    case EVENT_CODE:
        sink->code(sink->context, bytes);
        break;
    case EVENT_PROCESS:
        sink->process(sink->context, bytes);
        break;
    case EVENT_TARGET:
        sink->target(sink->context, target, path_unreverse(&target->path).text);
        break;
    case EVENT_EXEC:
        sink->exec(sink->context, bytes);
        break;
    case EVENT_END:
        sink->end(sink->context, bytes);
        break;
    case EVENT_NEW_CODE:
        sink->new_code(sink->context, bytes);
        break;
    case EVENT_TIMER_STOPPED:
        sampler_restart(capture, ((const struct timer_stopped_event *)bytes)->cpu);
        break;
    case EVENT_DRAIN_NEEDED:
        break;
    }
    capture->read_budget_bytes -= (int64_t)size;
    return capture->read_budget_bytes > 0 ? 0 : -EAGAIN;
}

static void drain_countdown_reset(struct capture *capture) {
    uint32_t half = bpf_map__max_entries(capture->programs->maps.counts_even) / 2;
    __atomic_store_n(&controls_of(capture)->keys_until_drain, MAX(half, EARLY_DRAIN_KEYS_MIN),
                     __ATOMIC_RELAXED);
}

static size_t log_entries(const struct capture *capture) {
    return capture->programs->rodata->settings.log_entries;
}

bool capture_needs_drain(const struct capture *capture) {
    const struct controls *controls = controls_of(capture);
    return __atomic_load_n(&controls->keys_until_drain, __ATOMIC_RELAXED) <= 0 ||
           __atomic_load_n(&controls->times_logged[controls->count_map], __ATOMIC_RELAXED) >
               log_entries(capture) / 2;
}

int drain_open(struct capture *capture) {
    drain_countdown_reset(capture);
    controls_of(capture)->thread_quota = THREAD_QUOTA_MAX;
    capture->quota_adjusted_ns = clock_ns(CLOCK_MONOTONIC);
    capture->ring =
        ring_buffer__new(bpf_map__fd(capture->programs->maps.events), on_event, capture, NULL);
    return capture->ring ? 0 : log_errno(-errno, "cannot map the event ring");
}

int capture_event_fd(const struct capture *capture) {
    return bpf_map__fd(capture->programs->maps.events);
}

/* libbpf reads until the ring is empty, which under a flood is never. One ring's worth takes in all
 * that was there at the call. */
void capture_read_events(struct capture *capture, const struct capture_sink *sink) {
    capture->read_budget_bytes = bpf_map__max_entries(capture->programs->maps.events);
    capture->sink = sink;
    ring_buffer__consume(capture->ring);
}

/* Returns whether it is the odd map that the programs no longer use. The wait is for one map update
 * at most. Only some programs can be preempted in one. */
static bool switch_count_maps(struct capture *capture) {
    bool was_odd = __atomic_fetch_xor(&controls_of(capture)->count_map, 1, __ATOMIC_SEQ_CST);
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        while (__atomic_load_n(&cpu_state_of(capture, cpu)->writers, __ATOMIC_ACQUIRE))
            sched_yield();
    controls_of(capture)->times_logged[was_odd] = 0;
    return was_odd;
}

static void drain_lost(struct capture *capture, const struct capture_sink *sink) {
    for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++) {
        uint64_t lost = 0;
        for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
            lost += __atomic_load_n(&cpu_state_of(capture, cpu)->lost[kind], __ATOMIC_RELAXED);
        if (lost != capture->lost_drained[kind])
            sink->lost(sink->context, kind, lost - capture->lost_drained[kind]);
        capture->lost_drained[kind] = lost;
    }
}

static int counts_read(const struct capture *capture, int map, uint32_t *bucket,
                       struct count_key *keys, struct count_value *values, uint32_t *count) {
    MAP_ACCESS(capture);
    return bpf_map_lookup_and_delete_batch(map, bucket, bucket, keys, values, count, NULL);
}

int capture_drain(struct capture *capture, const struct capture_sink *sink) {
    bool odd = switch_count_maps(capture);
    const struct programs *programs = capture->programs;
    int map = bpf_map__fd(odd ? programs->maps.counts_odd : programs->maps.counts_even);
    const struct count_time *log =
        (struct count_time *)capture->time_logs.memory + odd * log_entries(capture);
    drain_countdown_reset(capture);
    capture_read_events(capture, sink);
    drain_lost(capture, sink);

    struct count_key keys[BATCH_ENTRIES];
    struct count_value values[BATCH_ENTRIES];
    for (uint32_t bucket = 0;;) {
        uint32_t count = BATCH_ENTRIES;
        int r = counts_read(capture, map, &bucket, keys, values, &count);
        if (r < 0 && r != -ENOENT)
            return log_errno(r, "cannot drain the counts");
        for (uint32_t i = 0; i < count; i++)
            sink->count(sink->context, &keys[i], &values[i], log);
        if (r == -ENOENT)
            return 0;
    }
}

int capture_sweep(struct capture *capture, const struct capture_sink *sink, enum sweep_mode mode) {
    controls_of(capture)->sweep_mode = mode;
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(capture->programs->links.lb_sweep));
    if (fd < 0)
        return log_errno(fd, "cannot start a sweep of the threads");

    struct sweep_row rows[SWEEP_READ_BYTES / sizeof(struct sweep_row)];
    for (;;) {
        /* Reading this clock brings the scheduler's up to date, by which the sweep measures. */
        clock_ns(CLOCK_THREAD_CPUTIME_ID);
        /* The kernel holds whole rows, so a read of whole rows gets whole rows. */
        ssize_t size = read(fd, rows, sizeof(rows));
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return log_errno(-errno, "cannot sweep the threads");
        capture_read_events(capture, sink);
        if (size == 0)
            return 0;
        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*rows); i++)
            sink->swept(sink->context, &rows[i]);
    }
}

static void thread_quota_adjust(struct capture *capture) {
    uint64_t waits = 0;
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        waits += cpu_state_of(capture, cpu)->waits_recorded;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t rate = (waits - capture->quota_adjusted_waits) * NS_PER_S /
                    MAX(now - capture->quota_adjusted_ns, 1);
    capture->quota_adjusted_waits = waits;
    capture->quota_adjusted_ns = now;

    uint64_t budget = (uint64_t)capture->options.wait_budget * capture_cpus(capture);
    struct controls *controls = controls_of(capture);
    controls->thread_quota = thread_quota_next(controls->thread_quota, rate, budget);
}

void capture_maintain(struct capture *capture) {
    thread_quota_adjust(capture);
    scratch_provide(capture);
    samplers_update(capture);
}

void capture_forget_hash(struct capture *capture, uint64_t hash) {
    uint64_t *seen = capture->seen.memory;
    __sync_val_compare_and_swap(&seen[hash & capture->programs->rodata->settings.seen_mask], hash,
                                0);
}
