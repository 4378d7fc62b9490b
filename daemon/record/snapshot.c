/* Snapshots for queries. A query changes nothing that is stored: its sweep credits no waiting time,
 * and its samples go into a raw window of their own. */
#include "base/units.h"
#include "record/internal.h"

static void on_reported(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_identify(&recorder->threads, swept);
    dictionary_note_counted(&recorder->dictionary, swept->totals.thread);
    VECTOR_PUSH(&recorder->reported, *swept);
}

static struct raw_window *snapshot_open_window(struct recorder *recorder) {
    struct raw_window *raw = raw_window_copy(recorder->open);
    VECTOR_FOREACH(swept, &recorder->reported) {
        threads_count_swept(&recorder->threads, swept, raw);
        if (swept->waited_ns)
            sink_add_wait(recorder, swept, raw);
    }
    struct host_totals host = recorder->host;
    host_count(&host, raw->window.host);
    return raw;
}

static struct raw_window *snapshot_threads(struct recorder *recorder) {
    struct raw_window *raw = NEW(struct raw_window);
    raw->window = recorder->open->window;
    VECTOR_FOREACH(swept, &recorder->reported) {
        struct raw_sample sample = sink_sample_of_swept(recorder, swept);
        sample.value.total = MAX(sample.value.longest_ns, NS_PER_US);
        sample.value.events = EVENT_UNIT;
        raw_window_add(raw, &sample);
    }
    return raw;
}

struct raw_window *snapshot_take(struct recorder *recorder, enum snapshot snapshot) {
    sink_drain(recorder);
    struct capture_sink sink = recorder->sink;
    sink.swept = on_reported;
    recorder->sweep_failed =
        capture_sweep(recorder->options.capture, &sink,
                      snapshot == SNAPSHOT_THREADS ? SWEEP_REPORT_ALL : SWEEP_REPORT) < 0;
    struct raw_window *raw =
        snapshot == SNAPSHOT_THREADS ? snapshot_threads(recorder) : snapshot_open_window(recorder);
    VECTOR_FREE(&recorder->reported);
    return raw;
}
