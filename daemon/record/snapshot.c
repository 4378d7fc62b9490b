/* The present, for a query. A query changes nothing that is stored: its sweep takes no time from
 * the waits, and its rows go into a tally of its own. */
#include "base/units.h"
#include "record/internal.h"

static void on_reported(void *context, const struct sweep_row *swept) {
    struct recorder *recorder = context;
    threads_identify(&recorder->threads, swept);
    catalog_note_counted(&recorder->knowledge.catalog, swept->totals.thread);
    VECTOR_PUSH(&recorder->reported, *swept);
}

static struct tally *view_open_window(struct recorder *recorder) {
    struct tally *tally = tally_copy(recorder->open);
    VECTOR_FOREACH(swept, &recorder->reported) {
        threads_count_swept(&recorder->threads, swept, tally);
        if (swept->waited_ns)
            intake_add_wait(recorder, swept, tally);
    }
    struct host_totals host = recorder->host;
    host_count(&host, tally->window.host);
    return tally;
}

static struct tally *view_threads(struct recorder *recorder) {
    struct tally *tally = NEW(struct tally);
    tally->window = recorder->open->window;
    VECTOR_FOREACH(swept, &recorder->reported) {
        struct tally_row row = intake_row_of_swept(recorder, swept);
        row.value.total = MAX(row.value.longest_ns, NS_PER_US);
        row.value.events = EVENT_UNIT;
        tally_add(tally, &row);
    }
    return tally;
}

struct tally *view_take(struct recorder *recorder, enum recorder_view view) {
    intake_drain(recorder);
    struct capture_sink sink = recorder->sink;
    sink.swept = on_reported;
    recorder->sweep_failed =
        capture_sweep(recorder->options.capture, &sink,
                      view == VIEW_THREADS ? SWEEP_REPORT_ALL : SWEEP_REPORT) < 0;
    struct tally *tally =
        view == VIEW_THREADS ? view_threads(recorder) : view_open_window(recorder);
    VECTOR_FREE(&recorder->reported);
    return tally;
}
