#include <math.h>

#include "base/log.h"
#include "client/commands/command.h"
#include "client/render/describe.h"
#include "client/render/tables.h"
#include "client/render/timeline.h"

#define PEAKS_MAX 9 /* the chart marks each with one digit */
#define JSON_STEPS 500

static int64_t step_ns;
static uint64_t peaks = 3;

static const struct option_spec options[] = {
    {"step", 0, "DURATION", option_duration, &step_ns, "the length of a bar (default: to fit)"},
    {"peaks", 0, "N", option_number, &peaks, "peaks to explain (default: 3; 9 at most)"},
    {0},
};

static void add_steps(struct json_object *array, const struct series *series) {
    for (size_t i = 0; i < series->steps.count; i++) {
        const struct step *step = &series->steps.items[i];
        struct json_object *object = json_add_object(array, NULL);
        json_add_span(object, series_span(series, i, i));
        json_add_real(object, "recorded_s", (double)step->recorded_ns / NS_PER_S);
        json_add(object, "total",
                 step->recorded_ns ? json_object_new_int64(llround(step->total)) : NULL);
        json_add_real(object, "per_second", step->recorded_ns ? step_rate(step, step->total) : NAN);
        struct json_object *groups = json_add_object(object, "groups");
        for (size_t rank = 0; rank < MIN(series->groups->list.count, SERIES_GROUPS); rank++)
            if (step->recorded_ns)
                json_add_int(groups, series->groups->list.items[series->ranked[rank]].name,
                             llround(step->of_group[rank]));
    }
}

static void print_json(const struct series *series, const struct answer *answer,
                       const struct query *query) {
    AUTO_JSON *root = answer_json(answer, query);
    json_add_real(root, "step_s", series->step_ns ? (double)series->step_ns / NS_PER_S : NAN);
    add_steps(json_add_array(root, "steps"), series);
    struct json_object *list = json_add_array(root, "peaks");
    VECTOR_FOREACH(peak, &series->peaks) {
        const struct step *step = &series->steps.items[peak->highest];
        struct json_object *object = json_add_object(list, NULL);
        json_add_span(object, peak->span);
        json_add_real(object, "per_second", step_rate(step, step->total));
        json_add_string(object, "group", peak->group);
        json_add_real(object, "group_percent", 100 * peak->group_share);
        json_add_string(object, "function", peak->function);
        json_add_real(object, "function_percent", 100 * peak->function_share);
    }
    json_print(root);
}

static int show(const struct answer *answer, const struct query *query) {
    struct span extent = series_extent(answer);
    int64_t length_ns = extent.end_ns - extent.start_ns;
    if (step_ns && length_ns / step_ns > STEPS_MAX)
        return log_refusal(ERROR_USAGE, "--step %s: more than %d steps in this range",
                           duration_text(step_ns).text, STEPS_MAX);
    size_t room = query->json ? JSON_STEPS : chart_columns();
    AUTO(series) *series = series_new(answer, query, step_ns ?: series_choose_step(answer, room));
    series_find_peaks(series, answer, query, peaks);
    if (length_ns == 0)
        log_info("folded text has no times, so all of it is shown as one second");
    if (query->json)
        print_json(series, answer, query);
    else
        chart_print(series, answer, query);
    return 0;
}

static int timeline_run(const struct query *query) {
    if (peaks > PEAKS_MAX)
        return log_refusal(ERROR_USAGE, "--peaks takes %d at most", PEAKS_MAX);
    AUTO(answer) *answer = NULL;
    int error = answer_load(query, DETAIL_SPANS, &answer);
    if (error == 0 && answer->total)
        error = show(answer, query);
    else if (error == 0 && query->json)
        print_json(&(struct series){0}, answer, query);
    if (error == 0)
        answer_describe(answer, query);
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
