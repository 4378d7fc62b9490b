/* Times and ranges as text, in the local time zone. All are nanoseconds since the epoch. */
#pragma once

#include "profile/profile.h"

struct time_text {
    char text[80];
};

/* By a format of strftime. */
struct time_text time_format(int64_t ns, const char *format);

/* time_parse() reads all of the following back. They have the zone's offset where the local time
 * alone is ambiguous. */

/* To the second: "14:05:30", after the date unless that is today's. */
struct time_text time_text(int64_t ns);
/* The same to the millisecond: "14:05:30.000". */
struct time_text time_exact_text(int64_t ns);

/* The rest are for the ends of ranges, and have milliseconds unless those are 0. */

/* "2026-12-25T14:05:30+01:00". */
struct time_text time_iso_text(int64_t ns);
/* "14:05:30 to 14:10:30.250", with each date that is needed; and the two halves of that. */
struct time_text span_text(struct span span);
struct time_text span_start_text(struct span span);
struct time_text span_end_text(struct span span);
/* For files that are read on another day or in another zone:
 * "2026-12-25 14:05:30+01:00 to 14:10:30+01:00", with " UTC" in place of "+00:00". */
struct time_text span_full_text(struct span span);
