/* A window's counts as the kernel gave them, not named yet. */
#pragma once

#include "base/table.h"
#include "bpf/abi/counts.h"
#include "profile/profile.h"

struct tally_row {
    struct count_key key;
    /* For a wait in progress, its sleep_id(), which finds the user stack if the key has none. */
    uint64_t sleep;
    bool unfinished;
    struct count_value value;
};

struct tally_counters {
    uint64_t thread;                       /* hash */
    uint64_t values[THREAD_COUNTER_COUNT]; /* times in nanoseconds, despite their names */
};

struct tally {
    struct window window; /* but for what naming finds: `lost` and `stack_ends` */
    int64_t end_monotonic_ns;
    int64_t drained_ns;     /* every file in its stacks had been announced by then */
    uint64_t brief_threads; /* that began and ended between two sweeps */
    uint64_t lost[COUNT_KINDS];
    VECTOR(struct tally_row) rows;
    VECTOR(struct tally_counters) counters;
    struct table row_numbers, counter_numbers; /* from 1 */
};

void tally_free(struct tally *tally);
DEFINE_AUTO(tally)

struct tally *tally_copy(const struct tally *tally);

void tally_add(struct tally *tally, const struct tally_row *row);

/* The thread's values, to add to. Valid until the next call. */
uint64_t *tally_counters(struct tally *tally, uint64_t thread);

void tally_note_wait_level(struct tally *tally, unsigned level);
