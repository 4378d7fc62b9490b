#include "client/cli/calendar.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"
#include "client/query/local_time.h"

#define YEAR_FIRST 1970
/* Leaves room to add any duration. */
#define YEAR_LAST 2096

/* What stands before and after the time of day, as formats of strptime(). A weekday may come first,
 * and commas count as spaces. The text is tried against every row, so two rows that read it
 * differently show that it is ambiguous. */
static const struct layout {
    const char *before, *after;
} layouts[] = {
    {"", ""},            /* 14:05:30 */
    {"%Y-%m-%d", ""},    /* ISO 8601, systemctl, Grafana, Go, Python, PostgreSQL */
    {"%Y%m%d", ""},      /* ISO 8601's basic format; the store's file names */
    {"%Y/%m/%d", ""},    /* nginx's error log, Go's log */
    {"%Y.%m.%d", ""},    /* ClickHouse */
    {"%d/%b/%Y", ""},    /* the access logs of nginx, Apache and HAProxy */
    {"%d-%b-%Y", ""},    /* Tomcat, PHP */
    {"%d %b %Y", ""},    /* mail, HTTP, Redis */
    {"%b %d %Y", ""},    /* pagers, Kibana, JavaScript */
    {"%b %d", ""},       /* journalctl, syslog */
    {"%d %b", ""},       /* the same, day first */
    {"%b %d", "%Y"},     /* date, git, dmesg -T, Apache's error log */
    {"%d %b", "%Y"},     /* date in Britain */
    {"", "on %b %d %Y"}, /* 3:43 AM on Dec 29, 2026 */
    {"", "on %b %d"},    /* the same in this year */
    {"%m/%d/%Y", ""},    /* browsers and spreadsheets, by locale */
    {"%d/%m/%Y", ""},
    {"%m-%d-%Y", ""},
    {"%d-%m-%Y", ""},
    {"%d.%m.%Y", ""},
};

/* Abbreviations that are taken to mean one offset, in minutes, unless the local zone has the same.
 * CST, IST, BST and others are left out because they are in common use for several. */
static const struct {
    const char *name;
    int minutes;
} zones[] = {
    {"WET", 0},    {"WEST", 60},  {"CET", 60},   {"CEST", 120}, {"EET", 120},  {"EEST", 180},
    {"MSK", 180},  {"HKT", 480},  {"SGT", 480},  {"AWST", 480}, {"JST", 540},  {"KST", 540},
    {"ACST", 570}, {"ACDT", 630}, {"AEST", 600}, {"AEDT", 660}, {"NZST", 720}, {"NZDT", 780},
    {"EDT", -240}, {"EST", -300}, {"CDT", -300}, {"MDT", -360}, {"MST", -420}, {"PDT", -420},
    {"PST", -480}, {"HST", -600},
};

static char message[256];
#define MESSAGE(...) (snprintf(message, sizeof(message), __VA_ARGS__), message)

/* Each take_ function moves `*at` past what it names, and says whether that was there. */

static bool take_format(const char **at, const char *format, struct tm *fields) {
    struct tm read = *fields;
    const char *rest = strptime(*at + strspn(*at, " "), format, &read);
    if (!rest)
        return false;
    *at = rest;
    *fields = read;
    return true;
}

static bool take_word(const char **at, const char *word) {
    const char *start = *at + strspn(*at, " ");
    size_t length = strlen(word);
    if (strncasecmp(start, word, length) != 0 ||
        (isalpha((unsigned char)word[length - 1]) && isalpha((unsigned char)start[length])))
        return false;
    *at = start + length;
    return true;
}

static bool take_date(const char **at, const char *format, struct calendar_time *time) {
    struct tm date = time->fields;
    bool has_year = strstr(format, "%Y");
    const char *start = *at;
    /* %Y also reads the 26 of "12/11/26", and %m%d a shorter number. */
    if (!take_format(at, format, &date) || (has_year && date.tm_year + 1900 < 1000) ||
        (strcmp(format, "%Y%m%d") == 0 && *at - start < (int)strlen("20261229")))
        return false;
    time->fields = date;
    time->has_year |= has_year;
    time->has_day |= strstr(format, "%d") != NULL;
    return true;
}

static bool take_clock(const char **at, struct calendar_time *time) {
    struct tm *fields = &time->fields;
    const char *start = *at + strspn(*at, " ");
    size_t digits = strspn(start, "0123456789");
    bool compact = time->has_year && (digits == 6 || digits == 4);
    bool has_seconds = take_format(at, compact && digits == 6 ? "%H%M%S" : "%H:%M:%S", fields);
    bool has_minutes = has_seconds || take_format(at, compact ? "%H%M" : "%H:%M", fields);
    if (!has_minutes && !take_format(at, "%H", fields))
        return false;
    time->unit_ns = has_seconds ? NS_PER_S : has_minutes ? NS_PER_MINUTE : NS_PER_HOUR;
    if (has_seconds && **at == '.')
        for (int64_t scale = NS_PER_S; isdigit((unsigned char)*++*at); time->unit_ns = 1)
            time->fraction_ns += (**at - '0') * (scale /= 10);
    if (isdigit((unsigned char)**at))
        return false;

    bool am = take_word(at, "am") || take_word(at, "a.m");
    bool pm = !am && (take_word(at, "pm") || take_word(at, "p.m"));
    if (!am && !pm)
        return has_minutes;
    *at += **at == '.';
    if (fields->tm_hour < 1 || fields->tm_hour > 12)
        return false;
    fields->tm_hour = fields->tm_hour % 12 + (pm ? 12 : 0);
    return true;
}

/* "+01:00", "-0500" or "+1". */
static bool take_offset(const char **at, long *ret_s) {
    const char *sign = *at + strspn(*at, " "), *rest = sign + 1;
    if (*sign != '+' && *sign != '-')
        return false;
    size_t digits = strspn(rest, "0123456789");
    const char *format = digits == 4 ? "%H%M" : rest[digits] == ':' ? "%H:%M" : "%H";
    struct tm offset = {0};
    if (!digits || !take_format(&rest, format, &offset))
        return false;
    *ret_s = (*sign == '-' ? -60L : 60L) * (60 * offset.tm_hour + offset.tm_min);
    *at = rest;
    return true;
}

/* An offset, a name or both: "Z", "UTC+1", "+0100 CET", "GMT+0100 (Central European Time)". */
static void take_zone(const char **at, struct calendar_time *time) {
    if (time->has_offset || *time->zone)
        return;
    bool in_parentheses = take_word(at, "(");
    time->has_offset = take_word(at, "Z") || take_word(at, "UTC") || take_word(at, "GMT");
    time->has_offset |= take_offset(at, &time->offset_s);
    const char *name = *at + strspn(*at, " ");
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (length >= 3 && length < sizeof(time->zone)) {
        memcpy(time->zone, name, length);
        *at = name + length;
    }
    if (in_parentheses)
        take_word(at, ")");
    else if (time->has_offset && strchr(*at, ')') && take_word(at, "("))
        *at = strchr(*at, ')') + 1;
}

/* Whether the whole text has this layout. */
static bool layout_read(const struct layout *layout, const char *at, struct calendar_time *time) {
    static const char *const before_clock[] = {"T", "at", "@", ":", "_"};
    if (!take_date(&at, layout->before, time))
        return false;
    if (*at || (!time->has_day && time->days_back < 0)) {
        for (size_t i = 0; i < LENGTH(before_clock) && !take_word(&at, before_clock[i]);)
            i++;
        if (!(time->has_clock = take_clock(&at, time)))
            return false;
        take_zone(&at, time);
    }
    if (!take_date(&at, layout->after, time))
        return false;
    take_zone(&at, time);
    return !*at && !(time->has_day && time->days_back >= 0);
}

const char *calendar_parse(const char *text, struct calendar_time *ret) {
    AUTO_FREE char *copy = xstrdup(text);
    /* A comma after the seconds is a decimal point, as in Python's and Java's logs. */
    for (char *comma = copy; (comma = strchr(comma, ','));)
        *comma =
            comma - copy >= 3 && comma[-3] == ':' && isdigit((unsigned char)comma[1]) ? '.' : ' ';

    const char *at = copy;
    struct calendar_time start = {.weekday = -1}, found = {0};
    struct tm weekday = {0};
    take_word(&at, "on");
    start.days_back = take_word(&at, "today") ? 0 : take_word(&at, "yesterday") ? 1 : -1;
    if (take_format(&at, "%a", &weekday))
        start.weekday = weekday.tm_wday;

    size_t readings = 0;
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        struct calendar_time time = start;
        if (!layout_read(&layouts[i], at, &time) || (time.weekday >= 0 && !time.has_day))
            continue;
        const struct tm *a = &found.fields, *b = &time.fields;
        if (readings++ && a->tm_mon != b->tm_mon)
            return MESSAGE("ambiguous, since either the day or the month may come first; write "
                           "%d-%02d-%02d or %d-%02d-%02d",
                           a->tm_year + 1900, a->tm_mon + 1, a->tm_mday, b->tm_year + 1900,
                           b->tm_mon + 1, b->tm_mday);
        if (readings == 1)
            found = time;
    }
    if (!readings)
        return "not a time such as 14:05, \"2026-12-25 14:05:30\", \"Dec 25 14:05:30\", "
               "2026-12-25T14:05:30Z, -10m, yesterday or @EPOCH";
    *ret = found;
    return NULL;
}

static const char *named_zone_seconds(const char *name, time_t reading, time_t *ret) {
    for (int days = -1; days <= 1; days += 2) {
        struct clock_meaning local = clock_meaning_of(reading, days);
        *ret = local.seconds;
        if (strcmp(local.zone, name) == 0)
            return NULL;
    }
    for (size_t i = 0; i < LENGTH(zones); i++)
        if (strcmp(zones[i].name, name) == 0) {
            *ret = reading - 60L * zones[i].minutes;
            return NULL;
        }
    return MESSAGE("the zone %s is unknown or ambiguous; write its offset, such as +01:00", name);
}

static const char *local_seconds(const struct calendar_time *time, time_t reading, time_t now,
                                 time_t *ret) {
    struct clock_meaning first = clock_meaning_of(reading, -1),
                         second = clock_meaning_of(reading, 1);
    *ret = second.shown && !first.shown ? second.seconds : first.seconds;
    /* A day alone is its first moment, even if the clocks changed at midnight. */
    if (!time->has_clock)
        return NULL;
    if (!first.shown && !second.shown)
        return "no such local time: the clocks skipped it when they went forward";
    if (clock_meanings_conflict(first, second) && second.seconds <= now)
        return MESSAGE(
            "ambiguous, since the clocks went back and showed it twice; add %+03ld:%02ld "
            "for the first time or %+03ld:%02ld for the second",
            first.offset_s / 3600, labs(first.offset_s) / 60 % 60, second.offset_s / 3600,
            labs(second.offset_s) / 60 % 60);
    return NULL;
}

const char *calendar_moment(const struct calendar_time *time, int64_t now_ns, int64_t *ret_ns) {
    struct tm fields = time->fields;
    time_t reading = timegm(&fields), seconds = reading - time->offset_s;
    bool too_late = fields.tm_year + 1900 > YEAR_LAST;
    if (too_late || fields.tm_year + 1900 < YEAR_FIRST) {
        *ret_ns = too_late ? INT64_MAX / 2 : -1;
        return "not between 1970 and 2096";
    }
    const char *problem = time->has_offset ? NULL
                          : *time->zone    ? named_zone_seconds(time->zone, reading, &seconds)
                                        : local_seconds(time, reading, now_ns / NS_PER_S, &seconds);
    *ret_ns = seconds * NS_PER_S + time->fraction_ns;
    if (!time->has_day)
        return problem;

    /* Without its time of day, which a leap second would carry into the next day. */
    struct tm day = {.tm_year = time->fields.tm_year,
                     .tm_mon = time->fields.tm_mon,
                     .tm_mday = time->fields.tm_mday};
    timegm(&day);
    if (day.tm_mday != time->fields.tm_mday)
        return "that month has no such day";
    if (time->weekday >= 0 && time->weekday != day.tm_wday) {
        strftime(message, sizeof(message), "the weekday does not fit: %F is a %A", &day);
        return message;
    }
    return problem;
}
