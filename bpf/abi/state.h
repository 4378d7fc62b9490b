/* The memory that the programs and the daemon both have mapped. */
#pragma once

#include "bpf/abi/counts.h"

#define SCRATCH_BLOCK_CPUS 8 /* CPUs that share an element of `scratch_blocks` */

enum loss {
    LOSS_COUNTS_FULL,
    LOSS_RING_FULL,
    LOSS_FILES_FULL,
    LOSS_NO_TASK_STORAGE,
    LOSS_STALE_STAMP,
    LOSS_MISSED_RESUME,
    LOSS_COUNT,
};

/* The state of sample/estimator.h, which explains the terms. */
struct estimator {
    __s32 until_point, after_point; /* from here to the next point, and on to its stratum's end */
    __s32 until_stratum_end;        /* from here */
    __u8 level;
    __u8 peak_level; /* for whoever reports it to keep */
    __u16 records;   /* exact items and strata, since `since` */
    __u64 since;
};

/* The value in `cpus`, which the daemon maps. It fills whole cache lines that one CPU writes. */
struct cpu_state {
    /* What every switch touches. Times are on the scheduler's clock. */
    __u64 clock_offset, clock_offset_at, ticks_lead; /* see sched/scheduler.h */
    __u64 uncharged_ns, running;                     /* see sched/stolen.h */
    __u32 running_switches;
    __u64 exiting, exiting_number; /* see sched/totals.h */

    __u64 writers;     /* programs that are updating a count map */
    __u64 is_left_out; /* of the recording */
    __u64 keys_added;
    __u64 waits_recorded;
    __u64 burst_since, burst_walks; /* user stacks walked for waits in the current second */
    __u64 long_waits_paid_at;       /* see sched/long_waits.h */
    struct estimator faults;
    __u64 lost[COUNT_KINDS]; /* weight, since the start */
    __u64 losses[LOSS_COUNT];
    __u32 ordinal;      /* from 1, in the order in which CPUs first needed one; 0 until then */
    __u32 sampled_idle; /* an idle sample since the kernel last stopped its timer */
} __attribute__((aligned(64)));

/* What the daemon changes while the programs run. */
struct controls {
    __u32 count_map;    /* which of the two count maps to use */
    __u32 thread_quota; /* waits to record for one thread in a second */
    __u32 distrust_maple_walk;
    __u32 files_version; /* raised after each change to `files` */
    __u32 sweep_mode;
    __s32 keys_until_drain; /* counted down as keys are added to that map */
    __u32 times_logged[2];  /* for each count map; past the log's end, those that were lost */
};
