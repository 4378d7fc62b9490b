#include "client/render/timeline.h"
#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "profile/times.h"

#define PEAKS_MAX 9 /* the chart marks each with one digit */
#define JSON_STEPS 500

static int64_t step_ns;
static uint64_t peaks = 3;

static const struct option_spec options[] = {
    {"step", 0, "DURATION", option_duration, &step_ns,
     "the length of a bar, from 100ms (default: to fit)"},
    {"peaks", 0, "N", option_number, &peaks, "peaks to explain (default: 3; 9 at most)"},
    {0},
};

/* Returns the step, or a logged error. */
static int64_t step_choose(const struct answer *outline) {
    if (!step_ns)
        return series_choose_step(outline, outline->query.json ? JSON_STEPS : chart_columns());
    if (step_ns < STEP_MIN_NS)
        log_warning("--step %s: using the shortest step, %s", duration_text(step_ns).text,
                    duration_text(STEP_MIN_NS).text);
    step_ns = MAX(step_ns, STEP_MIN_NS);
    if (span_length_ns(series_extent(outline)) / step_ns > STEPS_MAX)
        return log_refusal(ERROR_USAGE, "--step %s: more than %d steps in this range",
                           duration_text(step_ns).text, STEPS_MAX);
    return step_ns;
}

static void show(const struct answer *answer) {
    AUTO(series) *series = series_new(answer, answer->query.step_ns);
    series_find_peaks(series, answer, peaks);
    if (span_length_ns(series_extent(answer)) == 0)
        log_info("folded text has no times, so all of it is shown as one second");
    (answer->query.json ? series_print_json : chart_print)(series, answer);
}

static int timeline_run(const struct query *query) {
    if (peaks > PEAKS_MAX)
        return log_refusal(ERROR_USAGE, "--peaks takes %d at most", PEAKS_MAX);
    AUTO(answer) *answer = NULL;
    int error = answer_open(query, DETAIL_SPANS, &answer);
    if (error < 0)
        return error;
    answer_outline(answer);
    int64_t chosen_ns = answer->profile->spans.count ? step_choose(answer) : 0;
    if (chosen_ns < 0)
        return (int)chosen_ns;
    answer->query = QUERY_WITH(query, .step_ns = chosen_ns);
    answer_read(answer, NULL);
    if (answer->total)
        show(answer);
    else if (query->json)
        series_print_json(&(struct series){0}, answer);
    answer_describe(answer);
    describe_precision(answer, chosen_ns);
    return 0;
}

const struct command timeline_command = {
    .name = "timeline",
    .summary = "Chart the selection over time, and name what led in each peak",
    .details = "  lookback timeline --last 6h\n"
               "  lookback timeline --at 14:05 --step 100ms --unit api\n"
               "  lookback timeline --kind offcpu --no-idle --by reason\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = timeline_run,
};
