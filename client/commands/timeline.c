
#include "client/render/timeline.h"
#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"

#define PEAKS_MAX 9 /* the chart marks each with one digit */
#define JSON_STEPS 500

static int64_t step_ns;
static uint64_t peaks = 3;

static const struct option_spec options[] = {
    {"step", 0, "DURATION", option_duration, &step_ns, "the length of a bar (default: to fit)"},
    {"peaks", 0, "N", option_number, &peaks, "peaks to explain (default: 3; 9 at most)"},
    {0},
};

static int show(const struct answer *answer) {
    struct span extent = series_extent(answer);
    int64_t length_ns = extent.end_ns - extent.start_ns;
    if (step_ns && length_ns / step_ns > STEPS_MAX)
        return log_refusal(ERROR_USAGE, "--step %s: more than %d steps in this range",
                           duration_text(step_ns).text, STEPS_MAX);
    size_t room = answer->query.json ? JSON_STEPS : chart_columns();
    AUTO(series) *series = series_new(answer, step_ns ?: series_choose_step(answer, room));
    series_find_peaks(series, answer, peaks);
    if (length_ns == 0)
        log_info("folded text has no times, so all of it is shown as one second");
    (answer->query.json ? series_print_json : chart_print)(series, answer);
    return 0;
}

static int timeline_run(const struct query *query) {
    if (peaks > PEAKS_MAX)
        return log_refusal(ERROR_USAGE, "--peaks takes %d at most", PEAKS_MAX);
    AUTO(answer) *answer = NULL;
    int error = answer_load(query, DETAIL_SPANS, &answer);
    if (error == 0 && answer->total)
        error = show(answer);
    else if (error == 0 && query->json)
        series_print_json(&(struct series){0}, answer);
    if (error == 0)
        answer_describe(answer);
    return error;
}

const struct command timeline_command = {
    .name = "timeline",
    .summary = "Chart the selection over time, and name what led in each peak",
    .details = "  lookback timeline --last 6h\n"
               "  lookback timeline --kind offcpu --no-idle --by reason\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = timeline_run,
};
