/* Moments as people write and read them, in the local time zone. All are nanoseconds since the
 * epoch. */
#pragma once

#include "profile/profile.h"

/* "14:05", "2026-12-25 14:05:30", ISO 8601 with a zone, "-10m", "10m ago", "now", "today",
 * "yesterday", "yesterday 14:05", "@EPOCH". A time of day alone is the first one after `after_ns`,
 * or if that is 0 the last one before `now_ns`. Returns NULL, or what is wrong. */
const char *time_parse(const char *text, int64_t now_ns, int64_t after_ns, int64_t *ret_ns);

/* Whether the text is a time of day alone. */
bool time_lacks_date(const char *text);

/* The same local time of day, so many days before. */
int64_t time_days_earlier(int64_t ns, int days);

struct time_text {
    char text[64];
};

/* "14:05:30", after the date unless that is today's. time_parse reads it. */
struct time_text time_text(int64_t ns);
/* By a format of strftime. */
struct time_text time_format(int64_t ns, const char *format);
/* "2026-12-25T14:05:30+01:00". */
struct time_text time_iso_text(int64_t ns);
/* "14:05:30 to 14:10:30", with each date that is needed. */
struct time_text span_text(struct span span);
