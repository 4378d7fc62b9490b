#include "client/times.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"

/* In 2096: leaves room to add any duration. */
#define SECONDS_MAX INT64_C(4000000000)

static const char not_a_time[] = "not a time such as 14:05, \"2026-12-25 14:05:30\", "
                                 "2026-12-25T14:05:30Z, -10m, \"10m ago\", yesterday or @EPOCH";
static const char out_of_range[] = "not between 1970 and 2096";

static struct tm local_time(int64_t ns) {
    time_t seconds = ns / NS_PER_S;
    struct tm fields = {0};
    localtime_r(&seconds, &fields);
    return fields;
}

/* Skip an optional ".25" and return it in nanoseconds. */
static int64_t fraction_parse(const char **at) {
    int64_t ns = 0, scale = NS_PER_S;
    if (**at == '.' || **at == ',')
        for ((*at)++; isdigit((unsigned char)**at); (*at)++)
            ns += (**at - '0') * (scale /= 10);
    return ns;
}

static const char *epoch_parse(const char *text, int64_t *ret_ns) {
    char *end;
    int64_t seconds = strtoll(text, &end, 10);
    const char *at = end;
    int64_t fraction_ns = fraction_parse(&at);
    if (!isdigit((unsigned char)*text) || *at)
        return "@ must be followed by seconds since 1970";
    if (seconds > SECONDS_MAX)
        return "not between 1970 and 2096 (@ takes seconds)";
    *ret_ns = seconds * NS_PER_S + fraction_ns;
    return NULL;
}

static const char *ago_parse(const char *text, size_t length, int64_t now_ns, int64_t *ret_ns) {
    AUTO_FREE char *duration = xasprintf("%.*s", (int)length, text);
    int64_t ago_ns;
    const char *problem = duration_parse(duration, &ago_ns);
    if (!problem)
        *ret_ns = MAX(now_ns - ago_ns, 0);
    return problem;
}

/* A date and a time of day, either of which may be missing. */
struct written_time {
    struct tm fields;
    int64_t fraction_ns;
    bool has_date, has_zone;
};

/* Returns the rest of the text, or NULL for a day that the calendar lacks. */
static const char *date_parse(const char *text, struct written_time *time) {
    static const char *const days_back[] = {"today", "yesterday"};
    for (size_t i = 0; i < LENGTH(days_back); i++)
        if (strncasecmp(text, days_back[i], strlen(days_back[i])) == 0) {
            time->fields.tm_mday -= (int)i;
            time->has_date = true;
            return text + strlen(days_back[i]);
        }

    struct tm date = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    if (!rest)
        return text;
    time->fields = date;
    time->has_date = true;
    timegm(&date);
    return date.tm_mday == time->fields.tm_mday ? rest : NULL;
}

/* Returns whether that was all of the text. */
static bool time_of_day_parse(const char *text, struct written_time *time) {
    const char *at = strptime(text, "%H:%M", &time->fields);
    if (at && *at == ':' && (at = strptime(at + 1, "%S", &time->fields)))
        time->fraction_ns = fraction_parse(&at);
    if (!at)
        return false;
    at += strspn(at, " ");
    time->has_zone = *at;
    if (*at)
        at = strptime(strcasecmp(at, "UTC") == 0 ? "Z" : at, "%z", &time->fields);
    return at && !*at;
}

static int64_t written_seconds(const struct written_time *time, int days_later) {
    struct tm fields = time->fields;
    fields.tm_mday += days_later;
    fields.tm_isdst = -1;
    return time->has_zone ? timegm(&fields) - time->fields.tm_gmtoff : mktime(&fields);
}

static const char *calendar_parse(const char *text, int64_t now_ns, int64_t after_ns,
                                  int64_t *ret_ns) {
    struct written_time time = {.fields = local_time(now_ns)};
    const char *at = date_parse(text, &time);
    if (!at)
        return "that month has no such day";
    if (!time.has_date && after_ns)
        time.fields = local_time(after_ns);
    time.fields.tm_hour = time.fields.tm_min = time.fields.tm_sec = 0;
    if ((*at || !time.has_date) && !time_of_day_parse(at + (time.has_date && *at == 'T'), &time))
        return not_a_time;

    int days = 0;
    if (!time.has_date && after_ns)
        for (days = -1; written_seconds(&time, days) <= after_ns / NS_PER_S;)
            days++;
    else if (!time.has_date)
        for (days = 1; written_seconds(&time, days) > now_ns / NS_PER_S;)
            days--;
    int64_t seconds = written_seconds(&time, days);
    if (seconds < 0 || seconds > SECONDS_MAX)
        return out_of_range;
    *ret_ns = seconds * NS_PER_S + time.fraction_ns;
    return NULL;
}

const char *time_parse(const char *text, int64_t now_ns, int64_t after_ns, int64_t *ret_ns) {
    static const char ago[] = "ago";
    text += strspn(text, " ");
    size_t length = strlen(text);
    if (strcasecmp(text, "now") == 0) {
        *ret_ns = now_ns;
        return NULL;
    }
    if (*text == '@')
        return epoch_parse(text + 1, ret_ns);
    if (*text == '-')
        return ago_parse(text + 1, length - 1, now_ns, ret_ns);
    if (length > strlen(ago) && strcasecmp(text + length - strlen(ago), ago) == 0)
        return ago_parse(text, length - strlen(ago), now_ns, ret_ns);
    int64_t duration_ns;
    if (!duration_parse(text, &duration_ns))
        return "a duration is no time; write it as in -10m or \"10m ago\"";
    return calendar_parse(text, now_ns, after_ns, ret_ns);
}

bool time_lacks_date(const char *text) {
    return strptime(text, "%H:%M", &(struct tm){0});
}

int64_t time_days_earlier(int64_t ns, int days) {
    return written_seconds(&(struct written_time){.fields = local_time(ns)}, -days) * NS_PER_S +
           ns % NS_PER_S;
}

struct time_text time_format(int64_t ns, const char *format) {
    struct time_text out = {0};
    struct tm fields = local_time(ns);
    strftime(out.text, sizeof(out.text), format, &fields);
    return out;
}

static struct time_text time_text_beside(int64_t ns, int64_t known_ns) {
    struct tm a = local_time(ns), b = local_time(known_ns);
    return time_format(ns, a.tm_year == b.tm_year && a.tm_yday == b.tm_yday ? "%T" : "%F %T");
}

struct time_text time_text(int64_t ns) {
    return time_text_beside(ns, clock_ns(CLOCK_REALTIME));
}

struct time_text time_iso_text(int64_t ns) {
    struct time_text out = time_format(ns, "%FT%T%z");
    char *minutes = out.text + strlen(out.text) - 2;
    memmove(minutes + 1, minutes, 3);
    *minutes = ':';
    return out;
}

struct time_text span_text(struct span span) {
    struct time_text out;
    snprintf(out.text, sizeof(out.text), "%.24s to %.24s", time_text(span.start_ns).text,
             time_text_beside(span.end_ns, span.start_ns).text);
    return out;
}
