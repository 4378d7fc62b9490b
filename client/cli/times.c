#include "client/cli/times.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"
#include "client/cli/calendar.h"
#include "client/query/local_time.h"

#define DIGITS "0123456789"
/* In 2096: leaves room to add any duration. */
#define SECONDS_MAX INT64_C(4000000000)
#define LEAP_YEARS_APART_MAX 8
#define SHORTEST_RANGE_NS (100 * NS_PER_MS)

/* An end that is earlier in the day than the start is on the next day, if the range is then no
 * longer than this. Beyond it, the two were more likely swapped or mistyped. The limit is lower for
 * an end that is still to come, since such a range would run to now. */
#define OVERNIGHT_MAX_NS (20 * NS_PER_HOUR)
#define OVERNIGHT_UNFINISHED_MAX_NS (12 * NS_PER_HOUR)

/* What web pages and chat programs put in place of ASCII. */
static const struct {
    const char *text;
    char plain;
} lookalikes[] = {
    {"\u00a0", ' '}, {"\u2009", ' '}, {"\u202f", ' '}, {"\u200b", ' '}, {"\u200e", ' '},
    {"\u2011", '-'}, {"\u2013", '-'}, {"\u2212", '-'}, {"\u201c", ' '}, {"\u201d", ' '},
};

/* The text with single plain spaces, without the brackets and quotes that logs put around it. */
static char *text_tidy(const char *text) {
    char *tidy = xstrdup(text), *end = tidy;
    while (*text) {
        char c = *text;
        if (strchr("[]\"'`", c) || isspace((unsigned char)c))
            c = ' ';
        size_t length = 1;
        for (size_t i = 0; i < LENGTH(lookalikes); i++)
            if (strncmp(text, lookalikes[i].text, strlen(lookalikes[i].text)) == 0) {
                c = lookalikes[i].plain;
                length = strlen(lookalikes[i].text);
            }
        if (c != ' ' || (end > tidy && end[-1] != ' '))
            *end++ = c;
        text += length;
    }
    while (end > tidy && strchr(" ,.", end[-1]))
        end--;
    *end = '\0';
    return tidy;
}

static bool is_number(const char *text) {
    const char *rest = text + strspn(text, DIGITS);
    return rest > text && (!*rest || (strchr(".,", *rest) && !rest[1 + strspn(rest + 1, DIGITS)]));
}

/* A number of units since 1970. */
static const char *epoch_parse(const char *number, int64_t unit_ns, int64_t *ret_ns) {
    char *at;
    int64_t count = strtoll(number, &at, 10);
    if (count > SECONDS_MAX * (NS_PER_S / unit_ns))
        return "not between 1970 and 2096 (@ takes seconds)";
    *ret_ns = count * unit_ns;
    while (*at && *++at)
        *ret_ns += (*at - '0') * (unit_ns /= 10);
    return NULL;
}

/* Any time from 2001 on has 10 digits in seconds, so a number's length tells its unit. */
static int64_t epoch_unit_ns(size_t digits) {
    return digits == 10   ? NS_PER_S
           : digits == 13 ? NS_PER_MS
           : digits == 16 ? NS_PER_US
                          : digits == 19;
}

static const char *ago_parse(const char *duration, int64_t now_ns, int64_t *ret_ns) {
    int64_t ago_ns;
    const char *problem = duration_parse(duration, &ago_ns);
    if (!problem)
        *ret_ns = MAX(now_ns - ago_ns, 0);
    return problem;
}

/* What follows "now" in Grafana's "now-15m". */
static const char *from_now_parse(const char *rest, int64_t now_ns, int64_t *ret_ns) {
    rest += strspn(rest, " ");
    if (strchr(rest, '/'))
        return "rounding with / is not read; write today, yesterday or a date";
    if (*rest && rest[strlen(rest) - 1] == 'M')
        return "ambiguous, since M is months in Grafana; write m for minutes, or d for days";
    if (*rest && *rest != '-')
        return "only a minus and a duration may follow now, as in now-15m";
    return ago_parse(*rest ? rest + 1 : "0s", now_ns, ret_ns);
}

static void set_day(struct calendar_time *time, int64_t ns, int days_later) {
    struct tm day = local_time(ns);
    time->fields.tm_year = day.tm_year;
    time->fields.tm_mon = day.tm_mon;
    time->fields.tm_mday = day.tm_mday + days_later;
}

/* The searches below begin a day or a year off, since the time's zone may not be the local one. */

static const char *last_clock(struct calendar_time time, int64_t now_ns, int64_t *ret_ns) {
    for (set_day(&time, now_ns, 2);; time.fields.tm_mday--) {
        const char *problem = calendar_moment(&time, now_ns, ret_ns);
        if (*ret_ns <= now_ns)
            return problem;
    }
}

static const char *next_clock(struct calendar_time time, int64_t now_ns, int64_t since_ns,
                              int64_t *ret_ns) {
    const char *problem;
    for (set_day(&time, since_ns, -2);; time.fields.tm_mday++) {
        problem = calendar_moment(&time, now_ns, ret_ns);
        if (*ret_ns >= since_ns)
            break;
    }
    int64_t length_ns = *ret_ns - since_ns;
    int64_t clock_s = (time.fields.tm_hour * 60L + time.fields.tm_min) * 60 + time.fields.tm_sec;
    bool overnight = length_ns > clock_s * NS_PER_S + time.fraction_ns &&
                     local_time(*ret_ns).tm_yday != local_time(since_ns).tm_yday;
    if (!problem && overnight &&
        length_ns > (*ret_ns > now_ns ? OVERNIGHT_UNFINISHED_MAX_NS : OVERNIGHT_MAX_NS))
        return "the range must end after it starts (add the date if the next day is meant)";
    return problem;
}

/* The last such day up to tomorrow. A range's end may lie up to half a year after its start. */
static const char *last_date(struct calendar_time time, int64_t now_ns, int64_t since_ns,
                             int64_t *ret_ns) {
    int64_t latest_ns = since_ns ? since_ns + 183 * NS_PER_DAY : now_ns + NS_PER_DAY;
    bool leap_day = time.fields.tm_mon == 1 && time.fields.tm_mday == 29;
    int years_left = leap_day ? LEAP_YEARS_APART_MAX : 0;
    for (time.fields.tm_year = local_time(latest_ns).tm_year + 1;; time.fields.tm_year--) {
        const char *problem = calendar_moment(&time, now_ns, ret_ns);
        if (*ret_ns <= latest_ns && (!problem || years_left-- == 0))
            return problem;
    }
}

static const char *written_parse(const char *text, int64_t now_ns, int64_t since_ns,
                                 int64_t *ret_ns) {
    struct calendar_time time;
    const char *problem = calendar_parse(text, &time);
    if (problem)
        return problem;
    if (time.days_back >= 0)
        set_day(&time, now_ns, -time.days_back);
    if (time.has_year || time.days_back >= 0)
        return calendar_moment(&time, now_ns, ret_ns);
    if (time.has_day)
        return last_date(time, now_ns, since_ns, ret_ns);
    return since_ns ? next_clock(time, now_ns, since_ns, ret_ns) : last_clock(time, now_ns, ret_ns);
}

static const char *number_time_parse(const char *text, int64_t now_ns, int64_t *ret_ns) {
    int64_t unit_ns = epoch_unit_ns(strspn(text, DIGITS));
    if (unit_ns)
        return epoch_parse(text, unit_ns, ret_ns) ? "not between 1970 and 2096" : NULL;
    if (written_parse(text, now_ns, 0, ret_ns))
        return "a number alone is a time only if it counts seconds, milliseconds, microseconds or "
               "nanoseconds since 1970 (10, 13, 16 or 19 digits), or is a date such as 20261225";
    return NULL;
}

const char *time_parse(const char *given, int64_t now_ns, int64_t since_ns, int64_t *ret_ns) {
    AUTO_FREE char *text = text_tidy(given);
    char *last = text + strlen(text) - MIN(strlen(text), strlen("ago"));
    int64_t ns = 0;
    const char *problem;
    if (strncasecmp(text, "now", strlen("now")) == 0) {
        problem = from_now_parse(text + strlen("now"), now_ns, &ns);
    } else if (*text == '@') {
        problem = is_number(text + 1) ? epoch_parse(text + 1, NS_PER_S, &ns)
                                      : "@ must be followed by seconds since 1970";
    } else if (is_number(text)) {
        problem = number_time_parse(text, now_ns, &ns);
    } else if (*text == '-') {
        problem = ago_parse(text + 1, now_ns, &ns);
    } else if (strcasecmp(last, "ago") == 0) {
        *last = '\0';
        problem = ago_parse(text, now_ns, &ns);
    } else if (!duration_parse(text, &ns)) {
        problem = "a duration is no time; write it as in -10m or \"10m ago\"";
    } else {
        problem = written_parse(text, now_ns, since_ns, &ns);
    }
    if (!problem)
        *ret_ns = MAX(ns, 0);
    return problem;
}

static struct span span_around(int64_t ns, int64_t length_ns) {
    int64_t start_ns = ns - ns % NS_PER_MS - length_ns / 2;
    return (struct span){start_ns, start_ns + length_ns};
}

/* The last unit of a time before now: a second for "-1m30s", and for "now" alone. */
static int64_t ago_unit_ns(const char *text) {
    const char *rest = text + strlen(text);
    while (rest > text && !isdigit((unsigned char)rest[-1]))
        rest--;
    const char *ago = strcasestr(rest, "ago") ?: rest + strlen(rest);
    AUTO_FREE char *one = xasprintf("1%.*s", (int)(ago - rest), rest);
    int64_t unit_ns;
    return duration_parse(one, &unit_ns) ? NS_PER_S : unit_ns;
}

const char *time_parse_range(const char *given, int64_t now_ns, struct span *ret) {
    int64_t ns = 0;
    const char *problem = time_parse(given, now_ns, 0, &ns);
    if (problem)
        return problem;
    AUTO_FREE char *text = text_tidy(given);
    const char *number = text + (*text == '@');
    size_t digits = strspn(number, DIGITS);
    struct calendar_time time;
    if (*text == '@' || (is_number(text) && epoch_unit_ns(digits))) {
        bool whole_seconds = !number[digits] && (*text == '@' || epoch_unit_ns(digits) == NS_PER_S);
        *ret =
            whole_seconds ? (struct span){ns, ns + NS_PER_S} : span_around(ns, SHORTEST_RANGE_NS);
    } else if (calendar_parse(text, &time)) {
        *ret = span_around(ns, MAX(ago_unit_ns(text), SHORTEST_RANGE_NS));
    } else if (!time.has_clock) {
        *ret = (struct span){ns, local_time_days_earlier(ns, -1)};
    } else {
        *ret = time.unit_ns >= NS_PER_S ? (struct span){ns, ns + time.unit_ns}
                                        : span_around(ns, SHORTEST_RANGE_NS);
    }
    return NULL;
}

bool time_lacks_date(const char *given) {
    AUTO_FREE char *text = text_tidy(given);
    struct calendar_time time;
    return !calendar_parse(text, &time) && !time.has_day && time.days_back < 0;
}
