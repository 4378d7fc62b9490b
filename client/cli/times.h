/* Times as people type them, in the local time zone. All are nanoseconds
 * since the epoch. */
#pragma once

#include "profile/profile.h"

/* A date or a time of day as calendar.h reads them; "now", "-10m", "10m ago" or "now-10m";
 * or a count since 1970. For the end of a range, `since_ns` is its start, and otherwise 0. What the
 * text leaves out, the date or the year, is taken from that start or else from `now_ns`. Returns
 * NULL, or what is wrong, valid until the next call. */
const char *time_parse(const char *text, int64_t now_ns, int64_t since_ns, int64_t *ret_ns);

/* The same texts, as a range that is as precise as they are. "14:05" is that minute, and a date
 * that day. A time with a fraction is the 100 ms around it, and "-10m" the minute around it. */
const char *time_parse_range(const char *text, int64_t now_ns, struct span *ret);

/* Whether the text is a time of day alone. */
bool time_lacks_date(const char *text);
