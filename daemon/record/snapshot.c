/* Snapshots for queries. A query changes nothing that is stored: its sweep credits no waiting time,
 * and its samples go into a raw window of their own. */
#include "base/units.h"
#include "record/internal.h"

static void on_reported(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_identify(&recorder->threads, swept);
    dictionary_note_counted(&recorder->dictionary, swept->totals.thread);
    sink_note_program(recorder, swept);
    VECTOR_PUSH(&recorder->reported, *swept);
}

static void sweep(struct recorder *recorder, enum sweep_mode mode) {
    struct capture_sink sink = recorder->sink;
    sink.swept = on_reported;
    recorder->sweep_failed = capture_sweep(recorder->options.capture, &sink, mode) < 0;
}

static struct raw_window *open_window_with_waits(struct recorder *recorder) {
    sweep(recorder, SWEEP_REPORT);
    struct raw_window *raw = raw_window_copy(recorder->open);
    VECTOR_FOREACH(swept, &recorder->reported) {
        threads_count_swept(&recorder->threads, swept, raw);
        if (swept->waited_ns)
            sink_add_wait(recorder, swept, raw);
    }
    return raw;
}

static struct raw_window *open_window_with_counters(struct recorder *recorder) {
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    sweep(recorder, SWEEP_COUNT);
    struct raw_window *raw = raw_window_copy(recorder->open);
    VECTOR_FOREACH(swept, &recorder->reported) {
        threads_count_swept(&recorder->threads, swept, raw);
        threads_note_woken(&recorder->threads, swept->totals.tid);
    }
    threads_count_asleep(&recorder->threads, now_ns, raw);
    return raw;
}

/* Most of the cost is in the sweep and in the stacks of sleepers, and few parts need those. */
static struct raw_window *snapshot_open_window(struct recorder *recorder, unsigned parts,
                                               int64_t now_ns) {
    if (parts & PART_STALLS)
        parts |= PARTS_WALL | PART_COUNTERS;
    struct raw_window *raw = parts & 1U << KIND_OFFCPU ? open_window_with_waits(recorder)
                             : parts & (PART_COUNTERS | PART_EVENTS)
                                 ? open_window_with_counters(recorder)
                                 : raw_window_copy(recorder->open);
    raw->window.parts &= parts;
    raw->wants_stalls = parts & PART_STALLS;
    raw->end_monotonic_ns = now_ns;
    VECTOR_FOREACH(swept, &recorder->reported)
        events_note_living(&recorder->events, swept, false, raw);
    events_end_window(&recorder->events, raw);
    goroutines_credit(recorder->goroutines, raw, 0, now_ns);
    struct host_totals host = recorder->host;
    host_count(&host, &raw->window);
    return raw;
}

static struct raw_window *snapshot_threads(struct recorder *recorder, int64_t now_ns) {
    sweep(recorder, SWEEP_REPORT_ALL);
    struct raw_window *raw = NEW(struct raw_window);
    raw->window = recorder->open->window;
    raw->window.parts &= ~PARTS_SPARSE;
    raw->window.has_times = false;
    VECTOR_FOREACH(swept, &recorder->reported) {
        struct raw_sample sample = sink_sample_of_swept(recorder, swept);
        sample.value.total = MAX(sample.value.longest_ns, NS_PER_US);
        sample.value.events = EVENT_UNIT;
        raw_window_add(raw, &sample, NULL);
    }
    goroutines_credit(recorder->goroutines, raw, recorder->open_since_ns, now_ns);
    return raw;
}

struct raw_window *snapshot_take(struct recorder *recorder, enum snapshot snapshot, unsigned parts,
                                 int64_t now_ns) {
    sink_drain(recorder);
    struct raw_window *raw = snapshot == SNAPSHOT_THREADS
                                 ? snapshot_threads(recorder, now_ns)
                                 : snapshot_open_window(recorder, parts, now_ns);
    VECTOR_FREE(&recorder->reported);
    return raw;
}
