/* The local time zone, with its changes of the clocks. Times are nanoseconds since the epoch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct tm local_time(int64_t ns);

/* Whether the local clock shows the same at another time, because it is set back. */
bool local_time_repeats(int64_t ns);

/* The same local time of day, so many days before. */
int64_t local_time_days_earlier(int64_t ns, int days);

/* One time that a reading of the local clock may mean. */
struct clock_meaning {
    time_t seconds;
    long offset_s;
    const char *zone;
    bool shown; /* the clock did show the reading then */
};

/* `reading` is counted as if it were UTC. It is converted by the zone's offset a day before, if
 * `days` is -1, or a day after, if that is 1. The two differ only near a change of the clocks. */
struct clock_meaning clock_meaning_of(time_t reading, int days);
/* Whether the clock showed one reading at two different times. */
bool clock_meanings_conflict(struct clock_meaning first, struct clock_meaning second);
