/* What `lookback record` and its private daemon say to each other, in packets on the daemon's
 * standard input. The two are of one build, so these are plain structures. When the client's end
 * closes, the daemon finishes its store and exits. */
#pragma once

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define RECORD_PROGRAM "lookback-recorder"
#define RECORD_EXIT_USAGE 2 /* the daemon's status if the request was wrong; it has said why */

#define RECORD_EVENTS_MAX 16
#define RECORD_PIDS_MAX 1024
#define RECORD_CPUS_MAX 8192
#define RECORD_NAME_SIZE 1024
/* An event has one kind, except that `alloc` has two. */
#define RECORD_KINDS_MAX (RECORD_EVENTS_MAX + 1)

/* The client's first packet. */
struct record_request {
    bool lists;                     /* the events that match `pattern`, and records nothing */
    char pattern[RECORD_NAME_SIZE]; /* a glob */
    char directory[PATH_MAX];
    bool made_directory;
    char events[RECORD_EVENTS_MAX][RECORD_NAME_SIZE];
    uint32_t event_count;
    uint32_t frequency_hz;
    cpu_set_t cpus[RECORD_CPUS_MAX / CPU_SETSIZE]; /* empty for all */

    /* What to record. With none of these, it is the host. */
    bool of_command; /* which the client starts once the recording has begun */
    char cgroup[PATH_MAX];
    pid_t pids[RECORD_PIDS_MAX];
    uint32_t pid_count;
};

static inline bool record_has_cpus(const struct record_request *request) {
    return CPU_COUNT_S(sizeof(request->cpus), request->cpus);
}

/* Its later ones. */
struct record_order {
    enum {
        ORDER_HOLD, /* the process is stopped: answer once it can be unwound and is probed */
        ORDER_STOP,
    } type;
    pid_t pid;
};

struct record_report {
    enum {
        REPORT_BEGAN,
        REPORT_RELEASE, /* the answer to ORDER_HOLD */
        REPORT_PROGRESS,
        REPORT_ENDED, /* the store is complete */
    } type;
    pid_t pid;
    bool has_uprobes, has_calls_without_stack;
    uint64_t stacks;                  /* taken so far */
    uint64_t samples, probed_samples; /* on a CPU, and of those at a uprobe */

    /* Only at the end. The totals are in the order of the store's list of kinds. */
    uint64_t totals[RECORD_KINDS_MAX];
    uint64_t user_us, system_us;
};
