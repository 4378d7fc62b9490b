/* What the programs of `lookback record` and its daemon agree on. */
#pragma once

#include "bpf/abi/sweep.h"

#define PID_LIMIT (1 << 22)
/* A bit for each pid, in the map `followed`. */
#define FOLLOWED_WORDS (PID_LIMIT / 64)

/* The signals with which a program stops a thread for the launcher, which traces it. Both are
 * ignored by default, so they do no harm if the launcher has died meanwhile. */
#define SIGNAL_HOLD 17   /* SIGCHLD, which the kernel itself never sends as SI_KERNEL */
#define SIGNAL_LET_GO 23 /* SIGURG */

/* In place of the state of such a wait, which is the launcher's doing and is not stored. */
#define STATE_HELD 'H'

/* How a function of an allocator is called. */
enum allocator_call {
    CALL_MALLOC,         /* (size), and calls none of the others */
    CALL_NEW,            /* (size, ...) */
    CALL_CALLOC,         /* (count, size) */
    CALL_REALLOC,        /* (address, size, ...) */
    CALL_MEMALIGN,       /* (alignment, size) */
    CALL_POSIX_MEMALIGN, /* (&address, alignment, size) */
    CALL_FREE,           /* (address, ...) */
};

/* What a uprobe is attached with. */
union uprobe_cookie {
    __u64 word;
    struct {
        __u32 pid : 24;   /* 0 for all processes */
        __u32 number : 7; /* an enum allocator_call, or the probe's number */
        __u32 is_return : 1;
        __s32 jump; /* how far, if the probed instruction is one */
    };
};

/* What a tracepoint's perf event is attached with. */
union event_cookie {
    __u64 word;
    struct {
        __u32 number;       /* of the probe */
        __s32 only_syscall; /* the one that counts, or -1 if the event has no other */
    };
};

struct held_key {
    __u64 process;
    __u64 address;
};

/* A sampled allocation that has not been freed. */
struct held_allocation {
    struct thread_stacks stacks;
    __u64 time;
    __u64 weight;
    __u64 events; /* as in a count */
};

#define HELD_MAX (1 << 19)
#define BYTE_SAMPLERS 1024 /* for each CPU */
#define LAST_CALLS 16384
#define PYTHON_THREADS 4096
/* The stacks that one CPU takes in a second: of allocations and growth, and for each probe. */
#define BYTES_BUDGET 8192
#define CALLS_BUDGET 4096
#define NEW_PLACES_BUDGET 1024 /* and besides, for the first call at a place */

/* A process has code that may need unwind tables or uprobes. */
struct new_code_event {
    __u32 type;
    __u32 pid;
    struct task_handle task;
    __u64 former_process; /* the hash that it had before an exec; else 0 */
    __u64 has_new_leader; /* another thread did the exec, and the uprobes went with the old one */
};

/* What the daemon sets for a recording. All zeroes in the service. */
struct probe_settings {
    __u32 follows_pids; /* the scope is the map `followed` */
    __u32 launcher_pid; /* its child is in scope from its exec, and it traces that one's family */
    __u32 has_uprobes, has_allocators, has_brk, has_mmap;
    __u32 has_sessions; /* one uprobe sees both a call and, if it asks to, the return */
};

/* What the programs and the daemon both have mapped. */
struct probe_controls {
    __u32 is_counting;
    __u32 has_command;
    __u32 has_calls_without_stack;
    __s32 held;                    /* allocations in that map */
    __u64 unheld_bytes;            /* the weight of those for which it had no room */
    __u64 samples, probed_samples; /* on-CPU samples, and those of them that were in a uprobe */
};
