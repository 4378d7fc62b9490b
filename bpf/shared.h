/* What the BPF programs and the daemon agree on. Times are CLOCK_MONOTONIC nanoseconds.
 *
 * Counts stay in maps, under keys that name threads and stacks by a 64-bit hash. What a hash
 * stands for crosses the event ring once, the first time that it is not in the `seen` array. */
#pragma once

#include <linux/types.h>

#include "bpf/runtime_shared.h"
#include "bpf/unwind_table.h"

#define USER_FRAMES_MAX 384
#define KERNEL_FRAMES_MAX 127
#define PATH_BYTES 1024
#define COMM_BYTES 16
#define KERNEL_SYMBOL_BYTES 640
#define FILES_MAX 8192

/* A frame is one word, with its tag in the top two bits. */
enum frame_tag {
    TAG_NATIVE,      /* a file's id, and an offset in the file */
    TAG_JIT,         /* an address in the stack's process */
    TAG_INTERPRETED, /* a code's id, and a position in the code */
    TAG_KERNEL,      /* an address: these bits are set in all of the kernel's */
};

#define FRAME_TAG_SHIFT 62
#define FRAME_OFFSET_BITS 36
#define FILE_ID_MASK ((1U << (FRAME_TAG_SHIFT - FRAME_OFFSET_BITS)) - 1)

/* In a user stack, stands for frames that were left out. */
#define FRAME_OMITTED (~0ULL)

static inline __u64 frame_pack(enum frame_tag tag, __u64 rest) {
    return (__u64)tag << FRAME_TAG_SHIFT | rest;
}

static inline enum frame_tag frame_tag(__u64 frame) {
    return (enum frame_tag)(frame >> FRAME_TAG_SHIFT);
}

static inline __u64 frame_rest(__u64 frame) {
    return frame & ((1ULL << FRAME_TAG_SHIFT) - 1);
}

static inline __u32 frame_file_id(__u64 frame) {
    return (frame >> FRAME_OFFSET_BITS) & FILE_ID_MASK;
}

static inline __u64 frame_file_offset(__u64 frame) {
    return frame & ((1ULL << FRAME_OFFSET_BITS) - 1);
}

/* In the order of the profile's enum stack_end, which explains them. */
enum walk_end {
    WALK_WHOLE,
    WALK_TOO_DEEP,
    WALK_TABLE_PENDING,
    WALK_NO_TABLE,
    WALK_NO_ROW,
    WALK_UNSUPPORTED,
    WALK_UNREADABLE,
    WALK_NO_MAPPING,
    WALK_32_BIT,
    WALK_SKIPPED,
    WALK_END_COUNT,
};

/* Hashes below HASH_FIRST have fixed meanings and are never sent. */
enum fixed_hash {
    HASH_NONE,
    HASH_OUTSIDE, /* a waker out of scope */
    HASH_SKIPPED, /* a user stack that was not walked */
    HASH_FIRST,
};

static inline __u64 hash_mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

static inline __u64 hash_finish(__u64 hash) {
    hash = hash_mix(hash, hash >> 32);
    return hash < HASH_FIRST ? HASH_FIRST : hash;
}

/* Files */

enum file_state {
    FILE_PENDING,
    FILE_LOADED,
    FILE_NO_TABLE,
    FILE_JIT, /* no ELF file: its code is walked and named as code in no file is */
};

#define FILE_KEY_VDSO 1
#define NEVER (~0ULL)

/* The value in `files`, by key. BPF adds it; the daemon replaces and deletes it. */
struct file_entry {
    __u64 announce_at; /* send a file_event at the first use from then on */
    __u32 id;
    __u32 state;      /* enum file_state */
    __u32 table_word; /* where its table starts in `tables`: a multiple of 4 */
    __u32 build;      /* of the runtime that the file holds, or 0 */
    struct unwind_layout layout;
};

#define RULE_CACHE_SLOTS 4096 /* for each CPU */
#define SCRATCH_BLOCK_CPUS 8  /* that share an element of `scratch_blocks` */

/* `tables` is an array of chunks, each an array of 1 MiB of cells. */
#define TABLE_CHUNKS_MAX 2048
#define TABLE_CHUNK_CELLS 65536

struct table_cell {
    __u32 words[4];
};

/* Counts */

enum count_kind {
    COUNT_CPU,
    COUNT_BLOCKED,
    COUNT_RUNQUEUE,
    COUNT_THROTTLED,
    COUNT_FAULTS,
    COUNT_KINDS,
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

/* A thread, and where it was. */
struct site {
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
    struct site site;
    struct site waker;
    struct wait_detail wait;
    __u32 kind; /* enum count_kind */
};

/* A sampled wait stands for a fraction of waits, so events are counted in 256ths. */
#define EVENT_UNIT 256

static inline __u64 events_variance(__u64 events) {
    return events >> 32 ? 1ULL << 56 : events * (events - EVENT_UNIT) / EVENT_UNIT;
}

struct count_value {
    __u64 total; /* nanoseconds, or faults */
    __u64 events;
    __u64 events_variance; /* in the same unit: n(n - 1) for each wait that stands for n */
    __u64 longest_ns;
    __u64 longest_start;
    __u64 records; /* how often the stack was taken */
};

/* A thread's threshold is WAIT_THRESHOLD_NS << its level, which stays below a second. */
#define WAIT_THRESHOLD_NS 10000000ULL
#define WAIT_LEVEL_MAX 6

/* The page-fault event runs the program once in this many faults. */
#define FAULT_PERIOD 64
#define FAULT_LEVEL_MAX 12
#define FAULT_QUOTA 16 /* stacks to count on one CPU in a second */

enum loss {
    LOSS_COUNTS_FULL,
    LOSS_RING_FULL,
    LOSS_FILES_FULL,
    LOSS_NO_TASK_STORAGE,
    LOSS_STALE_STAMP,
    LOSS_MISSED_RESUME,
    LOSS_COUNT,
};

/* The state of estimator.h. */
struct estimator {
    __s32 until_point, after_point; /* from here to the next point, and on to its stratum's end */
    __s32 until_stratum_end;        /* from here */
    __u32 level;
    __u32 records; /* exact items and strata, since `since` */
    __u64 since;
};

/* The value in `cpus`, which the daemon maps. It fills whole cache lines that one CPU writes. */
struct cpu_state {
    __u64 writers; /* programs that are updating a count map */
    __u64 keys_added;
    __u64 waits_recorded;
    __u64 burst_since, burst_walks;
    struct estimator faults;
    __u64 lost[COUNT_KINDS]; /* weight, since the start */
    __u64 losses[LOSS_COUNT];
    __u32 ordinal;      /* from 1, in the order in which CPUs first needed one; 0 until then */
    __u32 sampled_idle; /* since its timer was last throttled */
} __attribute__((aligned(64)));

/* What a sweep does with the waits in progress. */
enum sweep_mode {
    SWEEP_CREDIT,     /* takes over the time of those that have lasted WAIT_THRESHOLD_NS */
    SWEEP_REPORT,     /* reports that time, and leaves it to be counted as if it had not */
    SWEEP_REPORT_ALL, /* likewise, for waits of any length */
};

/* What the daemon changes while the programs run. */
struct controls {
    __u32 side;         /* which of the two count maps to use */
    __u32 thread_quota; /* waits to record for one thread in a second */
    __u32 distrust_maple_walk;
    __u32 sweep_mode;
    __s32 keys_until_crowded; /* the programs count it down as they add to that count map */
};

/* Events */

enum event_type {
    EVENT_STACK,
    EVENT_THREAD,
    EVENT_FILE,
    EVENT_EXEC,
    EVENT_SLEEPER,
    EVENT_EXIT,
    EVENT_CODE,
    EVENT_PROCESS,
    EVENT_THROTTLED,
    EVENT_CROWDED, /* has no more than its type: it is to wake the daemon */
};

/* Sent as far as `depth` frames, leaf first. A caller's address lies inside its call. */
struct stack_event {
    __u32 type;
    __u16 depth;
    __u16 end; /* enum walk_end */
    __u64 hash;
    __u64 process; /* as in thread_labels, if any frame's meaning depends on it; else 0 */
    __u64 frames[USER_FRAMES_MAX];
};

/* A path from its last component to its first, each ended by a NUL. Sent as far as `size`. */
struct reversed_path {
    __u32 size;
    char components[PATH_BYTES + 256];
};

struct thread_labels {
    __u64 process; /* changes at exec, and when a pid is reused */
    __u64 cgroup_id;
    __u32 pid, tid;
    __u32 uid;
    __u32 is_kernel;
    char comm[COMM_BYTES];
    char name[COMM_BYTES];
};

struct thread_event {
    __u32 type;
    __u64 hash;
    struct thread_labels labels;
    struct reversed_path cgroup;
};

struct file_event {
    __u32 type;
    __u32 id;
    __u64 key;
    __u64 start, end; /* of the mapping */
    __u32 tid, pid, parent_pid;
    __u32 foreseen; /* a new process has it mapped, but no walk has come to it */
    __u64 device;   /* of the file system */
    struct reversed_path path;
};

/* Lets a request find a task again. The address is only ever read by helpers that cannot fault. */
struct task_handle {
    __u64 address;
    __u64 tid;
};

/* The kernel has stopped a CPU's sampling timer. */
struct throttled_event {
    __u32 type;
    __u32 cpu;
};

/* A process's mappings are worth a look: it runs a file that is not in `files`, or its walks stop
 * before they show whether it has a runtime. */
struct exec_event {
    __u32 type;
    struct task_handle task;
};

/* The user stack of a wait that a sweep reported. */
struct sleeper_event {
    __u32 type;
    __u32 tid;
    __u64 switches;
    __u64 user_stack;
    __u32 owner; /* of the mutex, as a tid in the sleeper's pid namespace; or 0 */
    __u32 end;   /* enum walk_end */
};

/* A thread's counts since it began; the waits, since it was first seen. */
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

struct exit_event {
    __u32 type;
    struct thread_totals totals;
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
    __u64 waited_ns;    /* of its wait, what was not counted before; see enum sweep_mode */
    __u64 throttled_ns; /* of that, if it waits for a CPU */
    __u64 kernel_stack;
    __u64 sampled_user_stack; /* if it is running: from its last sample */
    struct wait_detail wait;
    __u32 kind; /* enum count_kind */
};

/* Pages of a sleeper's memory. The walk adds the addresses of those that it lacks, a child of the
 * daemon copies them in, and the walk starts again. */
#define SNAPSHOT_PAGES 384
#define SNAPSHOT_PAGE_BYTES 4096
#define SNAPSHOT_UNREADABLE 1 /* added to the address of a page that cannot be copied */

struct snapshot {
    __u64 page_count;
    __u64 pages_copied;
    __u64 sleepers_done; /* the child's progress, for the daemon */
    __u64 addresses[SNAPSHOT_PAGES];
    __u8 pages[SNAPSHOT_PAGES][SNAPSHOT_PAGE_BYTES];
};

enum mapping_verdict {
    MAPPING_UNKNOWN,
    MAPPING_AGREES,
    MAPPING_DIFFERS,
};

_Static_assert(sizeof(struct count_key) == 56, "a key has no padding");
_Static_assert(sizeof(struct thread_labels) == 64, "labels are hashed as eight words");
_Static_assert(KERNEL_FRAMES_MAX <= USER_FRAMES_MAX, "both fit a stack_event");
_Static_assert((WAIT_THRESHOLD_NS << WAIT_LEVEL_MAX) <= 1000000000, "a wait of 1 s is exact");
