#include "client/render/timeline.h"
#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/events.h"
#include "profile/times.h"

#define PEAKS_MAX 9 /* the chart marks each with one digit */
#define JSON_STEPS 500

static int64_t step_ns;
static uint64_t peaks = 3;
static bool of_memory;

static const struct option_spec options[] = {
    {"step", 0, "DURATION", option_duration, &step_ns,
     "the length of a bar, from 100ms (default: to fit)"},
    {"peaks", 0, "N", option_number, &peaks, "peaks to explain (default: 3; 9 at most)"},
    {"memory", 0, NULL, option_flag, &of_memory, "chart resident memory, and name what grew"},
    {0},
};

/* Returns the step, or a logged error. */
static int64_t step_choose(const struct answer *outline) {
    if (!step_ns)
        return series_choose_step(outline, outline->query.json ? JSON_STEPS : chart_columns());
    int64_t least_ns = of_memory ? series_resolution_ns(outline) : STEP_MIN_NS;
    if (step_ns < least_ns)
        log_warning("--step %s: using the shortest step, %s", duration_text(step_ns).text,
                    duration_text(least_ns).text);
    step_ns = MAX(step_ns, least_ns);
    if (span_length_ns(series_extent(outline)) / step_ns > STEPS_MAX)
        return log_refusal(ERROR_USAGE, "--step %s: more than %d steps in this range",
                           duration_text(step_ns).text, STEPS_MAX);
    return step_ns;
}

static void show(struct answer *answer) {
    CLEANUP(arena_clear) struct arena arena = {0};
    struct events events = events_worth_mention(answer, NULL, &arena);
    if (!answer->total && !answer->profile->counters.count) {
        if (answer->query.json)
            series_print_json(&(struct series){0}, answer, &events);
        else
            events_print_mentions(&events);
        return;
    }
    int64_t chosen_ns = answer->query.step_ns;
    AUTO(series) *series =
        of_memory ? series_of_memory(answer, chosen_ns) : series_new(answer, chosen_ns);
    series_find_peaks(series, answer, of_memory ? 0 : peaks);
    if (span_length_ns(series_extent(answer)) == 0)
        log_info("folded text has no times, so all of it is shown as one second");
    (answer->query.json ? series_print_json : chart_print)(series, answer, &events);
}

static int memory_check(const struct query *query) {
    bool of_stacks = query->kind_given || query_filters(query) & FILTERS_STACK;
    for (size_t i = 0; i < query->by.count; i++)
        of_stacks |= query->by.labels[i] >= THREAD_LABEL_COUNT;
    if (query->source.inputs.count)
        return log_refusal(ERROR_USAGE, "--memory needs a recording: --input has only stacks");
    if (of_stacks)
        return log_refusal(ERROR_USAGE, "--memory is of whole processes: it takes no --kind, and "
                                        "nothing that selects or groups stacks or waits");
    return 0;
}

static int timeline_run(const struct query *asked) {
    if (peaks > PEAKS_MAX)
        return log_refusal(ERROR_USAGE, "--peaks takes %d at most", PEAKS_MAX);
    int error = of_memory ? memory_check(asked) : 0;
    if (error < 0)
        return error;
    struct query query =
        QUERY_WITH(asked, .parts = of_memory ? PART_COUNTERS : 0, .of_memory = of_memory);
    AUTO(answer) *answer = NULL;
    error = answer_open(
        &query, DETAIL_SPANS | DETAIL_WITH_EVENTS | (of_memory ? DETAIL_THREADS : 0), &answer);
    if (error < 0)
        return error;
    answer_outline(answer);
    int64_t chosen_ns = answer->profile->spans.count ? step_choose(answer) : 0;
    if (chosen_ns < 0)
        return (int)chosen_ns;
    answer->query = QUERY_WITH(&query, .step_ns = chosen_ns);
    answer_read(answer, NULL);
    show(answer);
    if (of_memory) {
        describe_memory(answer);
    } else {
        answer_describe(answer);
        describe_precision(answer, chosen_ns);
    }
    return 0;
}

const struct command timeline_command = {
    .name = "timeline",
    .summary = "Chart the selection over time, and name what led in each peak",
    .details = "  lookback timeline --last 6h\n"
               "  lookback timeline --at 14:05 --step 100ms --unit api\n"
               "  lookback timeline --kind offcpu --no-idle --by reason\n"
               "  lookback timeline --memory --last 12h --by unit\n",
    .shared = OPTIONS_VIEW | OPTIONS_JSON,
    .options = options,
    .run = timeline_run,
};
