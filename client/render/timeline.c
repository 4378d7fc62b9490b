#include "client/render/timeline.h"

#include <math.h>
#include <string.h>

#include "client/render/events.h"
#include "client/render/resident.h"
#include "client/render/tables.h"
#include "client/render/time_text.h"

#define HEIGHT 10
#define MARGIN 14 /* for the scale, and the names of groups */
#define WIDTH_WHEN_PIPED 100
#define BAR_WIDTH_MOST 6
#define GAP_MARK "░"

static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
static const enum style group_styles[SERIES_GROUPS] = {STYLE_RED, STYLE_YELLOW, STYLE_GREEN,
                                                       STYLE_CYAN, STYLE_MAGENTA};

struct chart {
    const struct series *series;
    const struct answer *answer;
    double top;          /* the rate at the top of the scale */
    size_t bar_width;    /* of a step, in columns */
    size_t first, count; /* the steps of the strip being drawn */
};

size_t chart_columns(void) {
    int width = terminal_width() == TERMINAL_UNLIMITED ? WIDTH_WHEN_PIPED : terminal_width();
    return MAX(width - MARGIN - 2, 10);
}

/* Time per second is a number of CPUs or of threads. */
static struct unit_text rate_text(const struct chart *chart, double rate) {
    if (chart->series->is_of_memory)
        return bytes_text((uint64_t)rate);
    if (answer_is_bytes(chart->answer))
        return rate < KIB ? count_text(rate) : bytes_text((uint64_t)rate);
    return count_text(answer_is_time(chart->answer) ? rate / 1e6 : rate);
}

/* An --input has no wall-clock times, so its times are shown from its start. */
static struct time_text moment_text(const struct chart *chart, int64_t ns, const char *format) {
    if (chart->answer->timed)
        return time_format(ns, format);
    struct time_text out;
    snprintf(out.text, sizeof(out.text), "+%s", duration_text(ns - chart->series->start_ns).text);
    return out;
}

static double scale_top(const struct series *series) {
    static const double round_numbers[] = {1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10};
    double highest = 0;
    VECTOR_FOREACH(step, &series->steps)
        if (step_is_recorded(series, step))
            highest = MAX(highest, step_rate(step, step->total));
    /* A size is round in its own unit. */
    double unit = series->is_of_memory && highest >= 1 ? pow(KIB, floor(log2(highest) / 10)) : 1;
    highest /= unit;
    double power = highest > 0 ? pow(10, floor(log10(highest))) : 1;
    size_t i = 0;
    while (i + 1 < LENGTH(round_numbers) && round_numbers[i] * power < 0.999 * highest)
        i++;
    return round_numbers[i] * power * unit;
}

static void print_bar(const struct chart *chart, const struct step *step, enum style style,
                      int height) {
    bool recorded = step_is_recorded(chart->series, step);
    fputs(style_code(recorded ? style : STYLE_DIM), stdout);
    for (size_t i = 0; i < chart->bar_width; i++)
        fputs(recorded ? eighths[height] : GAP_MARK, stdout);
    fputs(style_code(STYLE_PLAIN), stdout);
}

/* Groups are stacked from the heaviest up; the rest are on top. */
static enum style style_at(const struct step *step, double rate) {
    for (size_t group = 0; group < SERIES_GROUPS; group++)
        if ((rate -= step_rate(step, step->of_group[group])) <= 0)
            return group_styles[group];
    return STYLE_BLUE;
}

/* In eighths of a row; anything above zero shows. */
static int bar_height(double rate, double top, int rows) {
    return rate > 0 ? (int)MAX(lround(8 * rows * rate / top), 1) : 0;
}

static void print_row(const struct chart *chart, int row) {
    double row_rate = chart->top / HEIGHT;
    bool labelled = (row + 1) % (HEIGHT / 2) == 0;
    printf("%*s ", MARGIN, labelled ? rate_text(chart, (row + 1) * row_rate).text : "");
    style_printf(STYLE_DIM, labelled ? "┤" : "│");
    for (size_t i = chart->first; i < chart->first + chart->count; i++) {
        const struct step *step = &chart->series->steps.items[i];
        double rate = step_rate(step, step->total);
        int above = bar_height(rate, chart->top, HEIGHT) - 8 * row;
        int filled = MIN(MAX(above, 0), 8);
        double middle = (row * row_rate + MIN(rate, (row + 1) * row_rate)) / 2;
        print_bar(chart, step, style_at(step, middle), filled);
    }
    putchar('\n');
}

static void print_peak_marks(const struct chart *chart) {
    size_t column = 0;
    for (size_t i = 0; i < chart->count; i++)
        VECTOR_FOREACH(peak, &chart->series->peaks)
            if (peak->highest == chart->first + i) {
                size_t at = MARGIN + 2 + i * chart->bar_width + chart->bar_width / 2;
                style_printf(STYLE_BOLD, "%*td", (int)(at + 1 - column),
                             peak - chart->series->peaks.items + 1);
                column = at + 1;
            }
    putchar('\n');
}

static bool is_round(int64_t ns) {
    int64_t unit_ns = ns < NS_PER_MINUTE ? NS_PER_S : NS_PER_MINUTE;
    int64_t whole_ns = ns < NS_PER_S ? NS_PER_S : ns < NS_PER_MINUTE ? NS_PER_MINUTE : NS_PER_DAY;
    return whole_ns % ns == 0 && (ns < NS_PER_S || ns % unit_ns == 0);
}

static struct time_text tick_text(const struct chart *chart, int64_t ns, const char *format) {
    struct time_text out = moment_text(chart, ns, format);
    size_t used = strlen(out.text);
    if (chart->answer->timed && chart->series->step_ns % NS_PER_S)
        snprintf(out.text + used, sizeof(out.text) - used, ".%03d",
                 (int)(ns % NS_PER_S / NS_PER_MS));
    return out;
}

static void print_axis(const struct chart *chart) {
    static const size_t round_counts[] = {1, 2, 3, 5, 6, 10, 12, 15, 20, 30};
    const struct series *series = chart->series;
    bool days = (int64_t)series->steps.count * series->step_ns > NS_PER_DAY &&
                series->step_ns % NS_PER_S == 0;
    const char *format = days ? "%b %d %H:%M" : series->step_ns % NS_PER_MINUTE ? "%T" : "%H:%M";
    size_t room = strlen(time_format(0, format).text) + (series->step_ns % NS_PER_S ? 7 : 3),
           every = 1;
    for (size_t i = 0; i < LENGTH(round_counts); i++) {
        every = round_counts[i];
        if (every * chart->bar_width >= room && is_round((int64_t)every * series->step_ns))
            break;
    }
    size_t origin = chart->answer->timed ? series->start_ns / series->step_ns : 0;
    size_t first_tick = (every - (origin + chart->first) % every) % every;
    if (first_tick * chart->bar_width + room > chart->count * chart->bar_width)
        first_tick = 0;

    printf("%*s %s└", MARGIN, "0", style_code(STYLE_DIM));
    for (size_t column = 0; column < chart->count * chart->bar_width; column++)
        fputs(column % (every * chart->bar_width) == first_tick * chart->bar_width ? "┬" : "─",
              stdout);
    printf("%s\n", style_code(STYLE_PLAIN));
    for (size_t i = first_tick, column = 0; i < chart->count; i += every) {
        size_t at = MARGIN + 2 + i * chart->bar_width;
        struct time_text text =
            tick_text(chart, series_span(series, chart->first + i, 0).start_ns, format);
        if (i * chart->bar_width + strlen(text.text) <= chart_columns())
            column += printf("%*s%s", (int)(at - column), "", text.text);
    }
    putchar('\n');
}

/* Each is on its own scale, so that a small group's shape shows too. */
static void print_group(const struct chart *chart, size_t rank) {
    const struct series *series = chart->series;
    double top = 0;
    VECTOR_FOREACH(step, &series->steps)
        if (step_is_recorded(series, step))
            top = MAX(top, step_rate(step, step->of_group[rank]));
    const struct group *group = groups_at_rank(series->groups, rank);
    AUTO_FREE char *name = text_fit(group->name, MARGIN - 4);
    style_printf(group_styles[rank], "%s%*s", name, MARGIN - 3 - text_width(name), "");
    printf("%3.0f%% ", percent_of(group->total, chart->answer->total));
    for (size_t i = chart->first; i < chart->first + chart->count; i++) {
        const struct step *step = &series->steps.items[i];
        /* Seven eighths at most, to keep the lines apart. */
        int height = bar_height(step_rate(step, step->of_group[rank]), top * 8 / 7, 1);
        print_bar(chart, step, group_styles[rank], height);
    }
    putchar('\n');
}

static void print_peaks(const struct chart *chart) {
    const struct series *series = chart->series;
    AUTO(grid) *grid =
        GRID_NEW({"PEAK", .right = true}, {"FROM", .right = false}, {"TO", .right = false},
                 {"FOR", .right = true, .drop = 1}, {"HEIGHT", .right = true, .drop = 2},
                 {"LED BY", .min_width = 20}, {"IN", .min_width = 24});
    VECTOR_FOREACH(peak, &series->peaks) {
        struct span span = peak->span;
        bool timed = chart->answer->timed;
        const struct step *step = &series->steps.items[peak->highest];
        grid_add(grid, STYLE_BOLD, "%td", peak - series->peaks.items + 1);
        grid_add(grid, STYLE_PLAIN, "%s",
                 (timed ? span_start_text(span) : moment_text(chart, span.start_ns, "")).text);
        grid_add(grid, STYLE_PLAIN, "%s",
                 (timed ? span_end_text(span) : moment_text(chart, span.end_ns, "")).text);
        grid_add(grid, STYLE_PLAIN, "%s", duration_text(span.end_ns - span.start_ns).text);
        grid_add(grid, STYLE_PLAIN, "%s", rate_text(chart, step_rate(step, step->total)).text);
        grid_add(grid, STYLE_PLAIN, "%s (%.0f%%)", peak->group, 100 * peak->group_share);
        grid_add(grid, STYLE_PLAIN, "%s (%.0f%%)", peak->function, 100 * peak->function_share);
    }
    putchar('\n');
    grid_print(grid);
}

static void print_growths(const struct series *series) {
    AUTO(grid) *grid =
        GRID_NEW({"GREW MOST", .min_width = 20}, {"FROM", .right = true}, {"TO", .right = true},
                 {"GROWTH", .right = true}, {"OF THAT ANON", .right = true});
    VECTOR_FOREACH(growth, &series->growths) {
        const struct resident_sum *resident = &growth->resident;
        grid_add(grid, STYLE_PLAIN, "%s", growth->group);
        grid_add_resident(grid, resident, resident->first.bytes);
        grid_add_resident(grid, resident, resident->last.bytes);
        grid_add_growth(grid, resident, resident_growth(resident));
        grid_add_growth(grid, resident, resident_anonymous_growth(resident));
    }
    putchar('\n');
    grid_print(grid);
}

void chart_print(const struct series *series, const struct answer *answer,
                 const struct events *events) {
    struct chart chart = {series, answer, .top = scale_top(series)};
    size_t columns = chart_columns();
    chart.bar_width = MIN(MAX(columns / series->steps.count, 1), BAR_WIDTH_MOST);
    bool has_gap = false;
    VECTOR_FOREACH(step, &series->steps)
        has_gap |= !step_is_recorded(series, step);
    style_printf(STYLE_BOLD, "%s",
                 series->is_of_memory ? "resident memory"
                 : answer->timed      ? answer_kind(answer)->rate
                                      : "counts a second");
    printf(", in steps of %s%s\n", duration_text(series->step_ns).text,
           has_gap ? "; " GAP_MARK " was not recorded" : "");

    /* With a fine --step, the chart goes on in further strips. */
    for (; chart.first < series->steps.count; chart.first += columns) {
        chart.count = MIN(columns, series->steps.count - chart.first);
        print_peak_marks(&chart);
        for (int row = HEIGHT - 1; row >= 0; row--)
            print_row(&chart, row);
        print_axis(&chart);
        for (size_t rank = 0; rank < MIN(series->groups->list.count, SERIES_GROUPS); rank++)
            print_group(&chart, rank);
    }
    if (series->peaks.count)
        print_peaks(&chart);
    if (series->growths.count)
        print_growths(series);
    if (events->list.count)
        putchar('\n');
    events_print_mentions(events);
}

static void add_steps(struct json_object *array, const struct series *series) {
    for (size_t i = 0; i < series->steps.count; i++) {
        const struct step *step = &series->steps.items[i];
        struct json_object *object = json_add_object(array, NULL);
        json_add_span(object, series_span(series, i, i));
        if (series->is_of_memory) {
            json_add_uint_if(object, "rss_bytes", step->recorded_ns, llround(step->total));
            json_add_uint_if(object, "anon_bytes", step->recorded_ns, step->anonymous_bytes);
        } else {
            json_add_real(object, "recorded_s", (double)step->recorded_ns / NS_PER_S);
            json_add_uint_if(object, "total", step->recorded_ns, llround(step->total));
            json_add_real(object, "per_second",
                          step->recorded_ns ? step_rate(step, step->total) : NAN);
        }
        struct json_object *groups = json_add_object(object, "groups");
        for (size_t rank = 0; rank < MIN(series->groups->list.count, SERIES_GROUPS); rank++)
            if (step->recorded_ns)
                json_add_int(groups, groups_at_rank(series->groups, rank)->name,
                             llround(step->of_group[rank]));
    }
}

static struct json_object *memory_json(const struct series *series, const struct answer *answer) {
    struct json_object *root = json_object_new_object();
    json_add_string(root, "kind", "memory");
    json_add_string(root, "unit", "bytes");
    json_add_coverage(root, answer);
    struct json_object *list = json_add_array(root, "growth");
    VECTOR_FOREACH(growth, &series->growths) {
        struct json_object *object = json_add_object(list, NULL);
        json_add_string(object, "group", growth->group);
        json_add_resident(object, &growth->resident);
    }
    return root;
}

void series_print_json(const struct series *series, const struct answer *answer,
                       const struct events *events) {
    AUTO_JSON *root = answer->query.of_memory ? memory_json(series, answer) : answer_json(answer);
    json_add_events(root, events);
    json_add_real(root, "step_s", series->step_ns ? (double)series->step_ns / NS_PER_S : NAN);
    json_add_real(root, "untimed_s", (double)answer_precision_ns(answer) / NS_PER_S);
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
