/* What the sweep, which iterates over all threads, is asked for and what it reports. */
#pragma once

#include "bpf/abi/counts.h"

/* What a sweep does with the waits in progress. */
enum sweep_mode {
    SWEEP_CREDIT,     /* claims the time so far of those that have lasted WAIT_THRESHOLD_NS */
    SWEEP_REPORT,     /* reports that time, but claims nothing */
    SWEEP_REPORT_ALL, /* likewise, for waits of any length */
    /* As SWEEP_REPORT, without stacks. It leaves out the threads that are still in the sleep that
     * the last SWEEP_CREDIT claimed, unless they lead a process that has other threads. */
    SWEEP_COUNT,
};

/* Lets a request find a task again. The address is only ever read by helpers that cannot fault. */
struct task_handle {
    __u64 address;
    __u64 tid;
};

/* A thread's counters since it began. Those of waits start when the programs first saw it. */
struct thread_totals {
    __u64 thread; /* hash */
    __u64 started;
    __u32 tid;
    __u32 wait_level; /* the highest in use since the last sweep */
    __u64 run_ns;
    __u64 user_ticked_ns, system_ticked_ns; /* good only for their ratio */
    __u64 runnable_ns, blocked_ns;          /* without what sweeps credited */
    __u64 voluntary_switches, involuntary_switches;
    __u64 migrations;
    __u64 minor_faults, major_faults;
};

struct resident_pages {
    __u32 all, anonymous;
};

/* What the sweep reports for each thread. */
struct sweep_row {
    struct thread_totals totals;
    struct task_handle task;
    __u64 registers;     /* the address of its saved user registers; 0 if it has no user stack */
    __u64 pid_namespace; /* 0 for the host's */
    __u32 pid, namespace_tid;
    __u64 switches; /* the same for as long as it does not run */
    __u64 wait_began, swept_at;
    __u64 waited_ns;    /* the part of its wait not yet counted; see enum sweep_mode */
    __u64 throttled_ns; /* the part of waited_ns spent over a CPU quota */
    __u64 kernel_stack;
    __u64 sampled_user_stack;       /* if it is running: from its last sample */
    struct resident_pages resident; /* of its process; in most processes only one thread has it */
    struct wait_detail wait;
    __u32 kind;              /* enum count_kind */
    struct count_time where; /* only its last three members */
};

static inline int sweep_row_has_claimed_sleep(const struct sweep_row *row) {
    return row->kind == COUNT_BLOCKED && row->waited_ns;
}
