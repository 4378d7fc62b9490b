/* Durations, sizes and counts as people write and read them, and the clocks. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* The parsers return NULL, or what is wrong in words that can follow the quoted text and a colon.
 * They write their result only on success. */

/* "90s", "1h30m", "1.5 hours", "15min". A bare number is refused. */
const char *duration_parse(const char *text, int64_t *ret_ns);
/* "64M", "1.5GiB", "4096". Every unit is a power of 1024. */
const char *size_parse(const char *text, uint64_t *ret_bytes);
/* Decimal digits and nothing else. */
const char *number_parse(const char *text, uint64_t *ret);

/* Returned by value, so that `duration_text(ns).text` can be an argument of printf. */
struct unit_text {
    char text[24];
};

/* "850us", "12.5ms", "1.50s", "5m", "1h30m", "7d". */
struct unit_text duration_text(int64_t ns);
/* "512 B", "1.5 MiB". */
struct unit_text size_text(uint64_t bytes);

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}
