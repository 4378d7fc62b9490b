#include "client/render/time_text.h"

#include <string.h>

#include "base/units.h"
#include "client/query/local_time.h"

enum shown {
    SHOW_DATE = 1 << 0,
    SHOW_MILLISECONDS = 1 << 1, /* unless they are 0 */
    SHOW_ZONE = 1 << 2,
    SHOW_ISO = 1 << 3,
    SHOW_EXACT = 1 << 4, /* milliseconds, always */
};

struct time_text time_format(int64_t ns, const char *format) {
    struct time_text out = {0};
    struct tm fields = local_time(ns);
    strftime(out.text, sizeof(out.text), format, &fields);
    return out;
}

static struct time_text moment_text(int64_t ns, unsigned shown) {
    struct time_text out = time_format(ns, shown & SHOW_ISO    ? "%FT%T"
                                           : shown & SHOW_DATE ? "%F %T"
                                                               : "%T");
    size_t used = strlen(out.text);
    int ms = (int)(ns % NS_PER_S / NS_PER_MS);
    if (shown & SHOW_EXACT || (shown & SHOW_MILLISECONDS && ms))
        used += snprintf(out.text + used, sizeof(out.text) - used, ".%03d", ms);
    if (!(shown & SHOW_ZONE) && !local_time_repeats(ns))
        return out;
    long minutes = local_time(ns).tm_gmtoff / 60;
    if (minutes || shown & SHOW_ISO)
        snprintf(out.text + used, sizeof(out.text) - used, "%c%02ld:%02ld", minutes < 0 ? '-' : '+',
                 labs(minutes) / 60, labs(minutes) % 60);
    else
        snprintf(out.text + used, sizeof(out.text) - used, " UTC");
    return out;
}

static bool same_day(int64_t a_ns, int64_t b_ns) {
    struct tm a = local_time(a_ns), b = local_time(b_ns);
    return a.tm_year == b.tm_year && a.tm_yday == b.tm_yday;
}

/* A time of day that is still to come would be read as yesterday's. */
static unsigned date_if_needed(int64_t ns) {
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    return same_day(ns, now_ns) && ns <= now_ns ? 0 : SHOW_DATE;
}

static struct time_text end_text(struct span span, unsigned shown) {
    /* A day on which the clocks go back is longer than 24 hours. */
    bool dated = !same_day(span.start_ns, span.end_ns) || span.end_ns - span.start_ns >= NS_PER_DAY;
    return moment_text(span.end_ns, shown | SHOW_MILLISECONDS | (dated ? SHOW_DATE : 0));
}

static struct time_text joined(struct time_text start, struct time_text end) {
    struct time_text out;
    snprintf(out.text, sizeof(out.text), "%.36s to %.36s", start.text, end.text);
    return out;
}

struct time_text time_text(int64_t ns) {
    return moment_text(ns, date_if_needed(ns));
}

struct time_text time_exact_text(int64_t ns) {
    return moment_text(ns, SHOW_EXACT | date_if_needed(ns));
}

struct time_text time_iso_text(int64_t ns) {
    return moment_text(ns, SHOW_ISO | SHOW_MILLISECONDS | SHOW_ZONE);
}

struct time_text span_start_text(struct span span) {
    return moment_text(span.start_ns, SHOW_MILLISECONDS | date_if_needed(span.start_ns));
}

struct time_text span_end_text(struct span span) {
    return end_text(span, 0);
}

struct time_text span_text(struct span span) {
    return joined(span_start_text(span), span_end_text(span));
}

struct time_text span_full_text(struct span span) {
    return joined(moment_text(span.start_ns, SHOW_DATE | SHOW_MILLISECONDS | SHOW_ZONE),
                  end_text(span, SHOW_ZONE));
}
