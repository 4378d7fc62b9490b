#include "client/render/flame/columns.h"

#include "base/units.h"
#include "client/query/reader.h"
#include "profile/times.h"

#define COLUMNS_MAX 360
#define COLUMNS_MIN 30
/* Every column repeats its stacks' weights. Past this many, wider columns keep the page small. */
#define WEIGHTS_WANTED 1000000
/* Windows that follow each other can be this far apart on the wall clock. */
#define GAP_MIN_NS (NS_PER_S / 2)

#define NO_SPAN UINT32_MAX

/* A span, or a window. */
struct interval {
    struct span time;
    uint32_t span;
};

/* A minute of old data comes before the windows inside it. */
static int interval_compare(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(b->end_ns, a->end_ns);
}

static int64_t column_length_ns(const struct profile *profile) {
    size_t affordable = WEIGHTS_WANTED * profile->spans.count / MAX(profile->samples.count, 1);
    int64_t recorded_ns = 0;
    VECTOR_FOREACH(window, &profile->windows)
        recorded_ns += window->end_ns - window->start_ns;
    return recorded_ns / (int64_t)MAX(MIN(affordable, COLUMNS_MAX), COLUMNS_MIN);
}

/* An end that the range has cut is exact, however close to a second it is. */
static struct span shown_span(struct span span, struct span covered) {
    struct span nominal = span_nominal(span);
    return (struct span){MAX(nominal.start_ns, covered.start_ns),
                         span.end_ns >= covered.end_ns ? covered.end_ns : nominal.end_ns};
}

static void column_add(struct columns *columns, struct span time, int64_t length_ns) {
    if (columns->spans.count) {
        struct span *last = &columns->spans.items[columns->spans.count - 1];
        if (time.start_ns < last->end_ns + GAP_MIN_NS) {
            /* An interval joins the column if its middle is in it, or in the room it has left. A
             * window that has just opened, or that the range cuts, can be too short to give a rate,
             * and joins its neighbour too. */
            int64_t middle_ns = time.start_ns + (time.end_ns - time.start_ns) / 2;
            if (middle_ns < MAX(last->end_ns, last->start_ns + length_ns) ||
                time.end_ns < last->end_ns + GAP_MIN_NS || span_length_ns(*last) < GAP_MIN_NS) {
                last->end_ns = MAX(last->end_ns, time.end_ns);
                return;
            }
            time.start_ns = last->end_ns;
        }
    }
    /* The page keeps whole milliseconds, and divides by a column's length. */
    time.end_ns = MAX(time.end_ns, time.start_ns + NS_PER_MS);
    VECTOR_PUSH(&columns->spans, time);
}

struct columns columns_of(const struct profile *profile, struct span covered) {
    struct columns columns = {0};
    if (!profile->windows.count)
        return columns;

    AUTO_VECTOR VECTOR(struct interval) intervals = {0};
    for (uint32_t i = 0; i < profile->spans.count; i++)
        VECTOR_PUSH(&intervals, (struct interval){shown_span(profile->spans.items[i], covered), i});
    VECTOR_FOREACH(window, &profile->windows)
        VECTOR_PUSH(
            &intervals,
            (struct interval){shown_span((struct span){window->start_ns, window->end_ns}, covered),
                              NO_SPAN});
    VECTOR_SORT(&intervals, interval_compare);

    int64_t length_ns = column_length_ns(profile);
    columns.of_span = xcalloc(profile->spans.count + 1, sizeof(*columns.of_span));
    VECTOR_FOREACH(interval, &intervals) {
        column_add(&columns, interval->time, length_ns);
        if (interval->span != NO_SPAN)
            columns.of_span[interval->span] = columns.spans.count - 1;
    }
    return columns;
}

void columns_clear(struct columns *columns) {
    VECTOR_FREE(&columns->spans);
    free(MOVE(columns->of_span));
}
