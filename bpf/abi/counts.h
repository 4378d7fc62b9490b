/* The keys and values of the count maps. Times here, as in all of this folder, are CLOCK_MONOTONIC
 * nanoseconds. */
#pragma once

#include <linux/types.h>

#define PROBES_MAX 8 /* tracepoints, kprobes and uprobes in one recording */

enum count_kind {
    COUNT_CPU,
    COUNT_BLOCKED,
    COUNT_RUNQUEUE,
    COUNT_THROTTLED,
    COUNT_FAULTS,
    COUNT_ALLOC,
    COUNT_LEAK, /* only in the daemon, with the block's age in seconds as its target */
    COUNT_BRK,
    COUNT_MMAP,
    COUNT_CALLS, /* plus the probe's number */
    COUNT_KINDS = COUNT_CALLS + PROBES_MAX,
};

enum wait_flag {
    WAIT_IO = 1,       /* the kernel counts it as iowait */
    WAIT_MEMSTALL = 2, /* the kernel counts it as memory pressure */
    /* A futex call with the arguments of: */
    WAIT_MUTEX = 4,      /* glibc's mutex */
    WAIT_LOCK_LIKE = 8,  /* its rwlock or timed mutex */
    WAIT_RUST_LOCK = 16, /* Rust's mutex or rwlock */
    WAIT_JOIN = 32,      /* glibc's pthread_join() */
};

/* The hashes of a thread's labels and of its two stacks. */
struct thread_stacks {
    __u64 thread;
    __u64 user_stack;
    __u64 kernel_stack;
};

struct wait_detail {
    __s16 syscall; /* -1 outside one */
    char state;    /* as ps shows it */
    __u8 flags;    /* enum wait_flag */
};

struct count_key {
    struct thread_stacks stacks;
    struct thread_stacks waker;
    __u64 target; /* see targets.h */
    struct wait_detail wait;
    __u32 kind; /* enum count_kind */
};

/* A sampled wait stands for a number of waits that need not be whole, so events are counted in
 * 256ths. */
#define EVENT_UNIT 256

static inline __u64 events_variance(__u64 events) {
    return events >> 32 ? 1ULL << 56 : events * (events - EVENT_UNIT) / EVENT_UNIT;
}

struct count_value {
    __u64 total; /* nanoseconds, faults, bytes or calls */
    __u64 events;
    __u64 events_variance; /* in the same unit: n(n - 1) for each wait that stands for n */
    __u64 longest_ns;
    __u64 longest_start;
    __u32 records;   /* how often the stack was taken */
    __u32 last_time; /* the index in the log of the last record that found room there, plus one */
};

/* A record in the log of times. Each count map has its own log. */
struct count_time {
    __u64 start;
    __u64 length; /* of a wait, whole */
    __u64 weight;
    __u32 previous; /* the count's last_time before this record */
    __u16 cpu : 15, is_niced : 1;
    union {
        __u16 run;          /* of an on-CPU sample: see sched/runs.h */
        __u16 cpus_allowed; /* of a wait */
    };
};

/* A thread's threshold is WAIT_THRESHOLD_NS << its level, which stays below a second. */
#define WAIT_THRESHOLD_NS 10000000ULL
#define WAIT_LEVEL_MAX 6

/* A shorter wait is never a stall, and is not spared from sampling: see sched/long_waits.h. */
#define LONG_WAIT_NS 50000000ULL

/* The page-fault event runs the program once in this many faults. */
#define FAULT_PERIOD 64
#define FAULT_LEVEL_MAX 12
#define FAULT_QUOTA 16 /* stacks to count on one CPU in a second */

_Static_assert(sizeof(struct count_key) == 64, "a key has no padding");
_Static_assert((WAIT_THRESHOLD_NS << WAIT_LEVEL_MAX) <= 1000000000, "a wait of 1 s is exact");
