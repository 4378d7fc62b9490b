#include "client/analysis/series.h"

#include <math.h>
#include <string.h>

#include "profile/times.h"

/* Every peak but the highest must be this many times the median rate. */
#define PEAK_FACTOR 1.25

struct span series_extent(const struct answer *answer) {
    struct span extent = {INT64_MAX, INT64_MIN}, held = span_nominal(answer->dataset->held);
    VECTOR_FOREACH(span, &answer->profile->spans) {
        extent.start_ns = MIN(extent.start_ns, span->start_ns);
        extent.end_ns = MAX(extent.end_ns, span->end_ns);
    }
    if (!answer->timed)
        return extent;
    return (struct span){MIN(answer->covered.start_ns, MAX(answer->asked.start_ns, held.start_ns)),
                         MAX(answer->covered.end_ns, MIN(answer->asked.end_ns, held.end_ns))};
}

static int compare_doubles(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

typedef VECTOR(double) numbers;

static double median(numbers *list) {
    VECTOR_SORT(list, compare_doubles);
    return list->count ? list->items[list->count / 2] : 0;
}

/* The shortest round multiple of `unit_ns` that is `least_ns` or more. */
static int64_t round_step_ns(int64_t least_ns, int64_t unit_ns) {
    static const double round_seconds[] = {0.1,  0.2,  0.5,  1,    2,     5,     10,   15,
                                           20,   30,   60,   120,  180,   300,   600,  900,
                                           1200, 1800, 3600, 7200, 10800, 21600, 43200};
    for (size_t i = 0; i < LENGTH(round_seconds); i++) {
        int64_t step_ns = llround(round_seconds[i] * NS_PER_S);
        if (step_ns >= least_ns && step_ns % unit_ns == 0)
            return step_ns;
    }
    int64_t multiple_ns = NS_PER_DAY % unit_ns ? unit_ns : NS_PER_DAY;
    return roundup(MAX(least_ns, 1), multiple_ns);
}

/* The windows' length, or a minute if some data is that coarse. A run's first and last spans do
 * not count, since they do not lie between multiples of their length. */
int64_t series_resolution_ns(const struct answer *answer) {
    int64_t longest_ns = 0;
    AUTO_VECTOR numbers lengths = {0};
    VECTOR_FOREACH(each, &answer->profile->spans) {
        struct span span = answer->timed ? span_nominal(*each) : *each;
        int64_t length_ns = span.end_ns - span.start_ns;
        VECTOR_PUSH(&lengths, (double)length_ns);
        if (length_ns > 0 && length_ns % NS_PER_S == 0 && span.start_ns % length_ns == 0)
            longest_ns = MAX(longest_ns, length_ns);
    }
    return longest_ns ?: round_step_ns((int64_t)(0.9 * median(&lengths)), NS_PER_S);
}

int64_t series_choose_step(const struct answer *answer, size_t count) {
    struct span extent = series_extent(answer);
    /* Aligning the steps can add one. */
    int64_t least_ns = (extent.end_ns - extent.start_ns) / (int64_t)MAX(count - 1, 1);
    int64_t window_ns = series_resolution_ns(answer),
            fine_ns = round_step_ns(least_ns, STEP_MIN_NS);
    bool has_times = answer->timed && !answer->coverage.untimed_ns && !answer->query.of_memory;
    return has_times && fine_ns < window_ns ? fine_ns : round_step_ns(least_ns, window_ns);
}

static int64_t recorded_in(const struct answer *answer, struct span span) {
    if (!answer->timed)
        return span.end_ns - span.start_ns;
    int64_t recorded_ns = span_overlap_ns(span, answer->covered);
    VECTOR_FOREACH(gap, &answer->coverage.gaps)
        recorded_ns -=
            span_overlap_ns(span, answer->coverage.untimed_ns ? span_nominal(*gap) : *gap);
    return MAX(recorded_ns, 0);
}

/* Share a span's weights among the steps, by the time recorded in each. */
static void spread(struct series *series, const struct answer *answer, struct span span,
                   const struct step *weights) {
    int64_t whole_ns = recorded_in(answer, span);
    size_t first = MAX(span.start_ns - series->start_ns, 0) / series->step_ns;
    for (size_t i = first; i < series->steps.count; i++) {
        struct span step = series_span(series, i, i);
        if (i > first && step.start_ns >= span.end_ns)
            break;
        struct span part = span_intersection(step, span);
        double share = whole_ns ? (double)recorded_in(answer, part) / (double)whole_ns : i == first;
        series->steps.items[i].total += share * weights->total;
        for (size_t group = 0; group < SERIES_GROUPS; group++)
            series->steps.items[i].of_group[group] += share * weights->of_group[group];
    }
}

struct series *series_empty(const struct answer *answer, int64_t step_ns) {
    struct series *series = NEW(struct series);
    struct span extent = series_extent(answer);
    series->step_ns = step_ns;
    series->start_ns = extent.start_ns - (answer->timed ? extent.start_ns % step_ns : 0);
    do {
        struct span span = series_span(series, series->steps.count, series->steps.count);
        VECTOR_PUSH(&series->steps, (struct step){.recorded_ns = recorded_in(answer, span)});
    } while (series_span(series, 0, series->steps.count - 1).end_ns < extent.end_ns);
    return series;
}

struct series *series_new(const struct answer *answer, int64_t step_ns) {
    const struct profile *profile = answer->profile;
    struct series *series = series_empty(answer, step_ns);
    series->groups = groups_new(profile, &answer->query.by);
    size_t named = MIN(series->groups->list.count, SERIES_GROUPS);
    AUTO_FREE struct step *of_span = xcalloc(profile->spans.count, sizeof(*of_span));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        of_span[sample->span].total += (double)sample->total;
        for (size_t rank = 0; rank < named; rank++)
            if (series->groups->ranked[rank] == series->groups->of_sample[i])
                of_span[sample->span].of_group[rank] += (double)sample->total;
    }
    for (size_t i = 0; i < profile->spans.count; i++)
        spread(series, answer, profile->spans.items[i], &of_span[i]);
    return series;
}

void series_free(struct series *series) {
    if (!series)
        return;
    VECTOR_FOREACH(peak, &series->peaks)
        free(peak->function);
    VECTOR_FREE(&series->peaks);
    VECTOR_FREE(&series->growths);
    VECTOR_FREE(&series->steps);
    groups_free(series->groups);
    free(series);
}

bool step_is_recorded(const struct series *series, const struct step *step) {
    return step->recorded_ns >= MIN(series->step_ns / 4, NS_PER_S);
}

static bool span_is_in(struct span span, struct span range) {
    return span.end_ns == span.start_ns || span_overlap_ns(span, range) > 0;
}

/* A steady heavy process would lead every peak, so take the group that rose most. */
static uint32_t find_rising_group(const struct series *series, const struct answer *answer,
                                  struct span range, double *ret_share) {
    const struct profile *profile = answer->profile;
    const struct groups *groups = series->groups;
    AUTO_FREE double *weights = xcalloc(groups->list.count, sizeof(*weights));
    double all = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        if (span_is_in(profile->spans.items[profile->samples.items[i].span], range)) {
            weights[groups->of_sample[i]] += (double)profile->samples.items[i].total;
            all += (double)profile->samples.items[i].total;
        }
    double inside_ns = (double)recorded_in(answer, range);
    double whole_ns = (double)recorded_in(answer, series_extent(answer));

    /* With 0.99, each group keeps a hundredth of its weight as excess, so the heaviest wins where
     * none rose. */
    double usual = whole_ns > 0 ? 0.99 * inside_ns / whole_ns : 0, most = 0;
    uint32_t rising = series->groups->ranked[0];
    for (size_t i = 0; i < groups->list.count; i++) {
        double excess = weights[i] - usual * (double)groups->list.items[i].total;
        if (excess > most) {
            most = excess;
            rising = i;
        }
    }
    *ret_share = all > 0 ? weights[rising] / all : 0;
    return rising;
}

static void explain_peak(const struct series *series, const struct answer *answer,
                         struct peak *peak) {
    struct span range = series_span(series, peak->first, peak->last);
    AUTO_COVERAGE coverage = {0};
    unsigned detail = (answer->detail | DETAIL_STACKS) & ~(answer->timed ? DETAIL_SPANS : 0);
    /* The first and the last step can reach beyond the answer. */
    if (answer->timed)
        range = span_intersection(range, answer->covered);
    AUTO(profile) *profile =
        dataset_read(answer->dataset, &answer->query, range, detail, &coverage);
    peak->span = coverage.windows ? (struct span){coverage.start_ns, coverage.end_ns} : range;
    uint32_t rising = find_rising_group(series, answer, peak->span, &peak->group_share);
    peak->group = series->groups->list.items[rising].name;

    AUTO(groups) *groups = groups_new(profile, &answer->query.by);
    AUTO(functions) *functions = functions_new(profile);
    CLEANUP(hottest_clear) struct hottest_functions hottest_of = {0};
    double all = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (!answer->timed && !span_is_in(profile->spans.items[sample->span], range))
            continue;
        all += (double)sample->total;
        if (strcmp(groups->list.items[groups->of_sample[i]].name, peak->group) == 0)
            hottest_add(&hottest_of, 0, functions_self(functions, sample), sample->total);
    }
    struct hottest hottest = hottest_get(&hottest_of, 0);
    peak->function = xstrdup(functions->list.items[hottest.function].name);
    peak->function_share = all > 0 ? (double)hottest.weight / all : 0;
}

/* Take the highest step out of `rates`, with the slopes around it. The peak itself is the part
 * that stays above halfway to the usual rate. */
static struct peak take_peak(double *rates, size_t count, double usual) {
    size_t top = 0;
    for (size_t i = 0; i < count; i++)
        top = rates[i] > rates[top] ? i : top;
    struct peak peak = {.first = top, .last = top, .highest = top};
    double halfway = (rates[top] + usual) / 2;
    while (peak.first > 0 && rates[peak.first - 1] >= halfway)
        peak.first--;
    while (peak.last + 1 < count && rates[peak.last + 1] >= halfway)
        peak.last++;

    size_t first = peak.first, last = peak.last;
    while (first > 0 && rates[first - 1] > usual && rates[first - 1] < rates[first])
        first--;
    while (last + 1 < count && rates[last + 1] > usual && rates[last + 1] < rates[last])
        last++;
    memset(rates + first, 0, (last - first + 1) * sizeof(*rates));
    return peak;
}

void series_find_peaks(struct series *series, const struct answer *answer, size_t count) {
    AUTO_FREE double *rates = xcalloc(series->steps.count, sizeof(*rates));
    AUTO_VECTOR numbers recorded = {0};
    for (size_t i = 0; i < series->steps.count; i++) {
        const struct step *step = &series->steps.items[i];
        if (step_is_recorded(series, step))
            VECTOR_PUSH(&recorded, rates[i] = step_rate(step, step->total));
    }
    double usual = median(&recorded);
    while (series->peaks.count < count) {
        double highest = 0;
        for (size_t i = 0; i < series->steps.count; i++)
            highest = MAX(highest, rates[i]);
        if (highest <= (series->peaks.count ? PEAK_FACTOR * usual : 0))
            break;
        VECTOR_PUSH(&series->peaks, take_peak(rates, series->steps.count, usual));
        explain_peak(series, answer, &series->peaks.items[series->peaks.count - 1]);
    }
}
