#include "client/query/local_time.h"

#include "base/units.h"

#define SECONDS_PER_DAY 86400

static struct tm local_fields(time_t seconds) {
    struct tm fields = {0};
    localtime_r(&seconds, &fields);
    return fields;
}

struct tm local_time(int64_t ns) {
    return local_fields(ns / NS_PER_S);
}

struct clock_meaning clock_meaning_of(time_t reading, int days) {
    struct tm near = local_fields(reading + (time_t)days * SECONDS_PER_DAY);
    time_t seconds = reading - near.tm_gmtoff;
    return (struct clock_meaning){seconds, near.tm_gmtoff, near.tm_zone ?: "",
                                  local_fields(seconds).tm_gmtoff == near.tm_gmtoff};
}

bool clock_meanings_conflict(struct clock_meaning first, struct clock_meaning second) {
    return first.shown && second.shown && first.seconds != second.seconds;
}

bool local_time_repeats(int64_t ns) {
    time_t reading = ns / NS_PER_S + local_time(ns).tm_gmtoff;
    return clock_meanings_conflict(clock_meaning_of(reading, -1), clock_meaning_of(reading, 1));
}

int64_t local_time_days_earlier(int64_t ns, int days) {
    if (!days)
        return ns;
    struct tm fields = local_time(ns);
    fields.tm_mday -= days;
    fields.tm_isdst = -1;
    return mktime(&fields) * NS_PER_S + ns % NS_PER_S;
}
