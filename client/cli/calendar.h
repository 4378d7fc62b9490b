/* Dates and times of day as programs print them, and the moments that they stand for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct calendar_time {
    struct tm fields; /* of the date, only what the flags below say; without a time, midnight */
    int64_t fraction_ns;
    int64_t unit_ns; /* of the last field of the time of day; 1 for a fraction */
    int weekday;     /* as in tm_wday, or -1 if none was written */
    int days_back;   /* 0 for "today" and 1 for "yesterday"; -1 if neither was written */
    long offset_s;   /* east of UTC */
    char zone[8];    /* an abbreviation such as "CET", or empty */
    bool has_offset, has_year, has_day, has_clock;
};

/* Functions that return a string return NULL, or what is wrong, valid until the next call. */

/* The text has single spaces, and none at its ends. */
const char *calendar_parse(const char *text, struct calendar_time *ret);

/* The moment of a time on the day that its fields give; tm_mday may lie outside the month. A local
 * time that the clocks skipped is refused, and so is one that they have shown twice by `now_ns`.
 * `ret_ns` is then still set, to a moment within hours of the one meant. */
const char *calendar_moment(const struct calendar_time *time, int64_t now_ns, int64_t *ret_ns);
