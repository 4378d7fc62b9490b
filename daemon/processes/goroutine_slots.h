/* Chooses which of a process's goroutines to read, and remembers since when each has been parked.
 *
 * It is stratified sampling. Slots that have lately been seen in different places, or in a place
 * where few others are, are *watched*. The rest are a crowd, of which a random part is read. So a
 * few stuck goroutines are read every time, beside any number of idle ones. A slot's stratum
 * depends only on the past, which keeps the estimates unbiased. */
#pragma once

#include "base/vector.h"
#include "processes/goroutine_reader.h"

struct slot {
    uint32_t fingerprint; /* 0 if it has never been read */
    uint32_t since;       /* the first reading with that, in hundredths of a second */
    uint16_t place;       /* a hash of where it was last parked or dead; or 0 */
    uint8_t switches;
    uint8_t warmth : 6; /* it is watched for so many more readings */
    uint8_t doubts : 2; /* so many more must find it unchanged before `since` counts */
};

/* All zeroes is a process that has not been read. */
struct goroutine_slots {
    uint32_t known;                 /* the length of its list */
    VECTOR(struct slot) remembered; /* the first slots */
    VECTOR(uint32_t) watched;       /* in rising order */
    uint32_t watched_chosen;        /* so many of those chosen last */
};

void goroutine_slots_clear(struct goroutine_slots *slots);

/* Set the caller's part of a reading, besides its process. */
void goroutine_slots_choose(struct goroutine_slots *slots, struct goroutine_reading *reading);

struct goroutine_estimate {
    uint32_t goroutines; /* that it stands for */
    int64_t since_ns;    /* it has been parked since then, or longer */
};

/* Take in that reading, made at a time on CLOCK_MONOTONIC, and fill in an estimate for each of its
 * goroutines. At most `room` more slots are remembered. */
void goroutine_slots_update(struct goroutine_slots *slots, const struct goroutine_reading *reading,
                            int64_t now_ns, size_t room, struct goroutine_estimate *ret);
