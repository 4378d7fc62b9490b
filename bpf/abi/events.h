/* The records of the event ring. Each starts with its type. Others are in runtimes.h, targets.h,
 * lifetime.h and probes.h. */
#pragma once

#include "bpf/abi/stacks.h"
#include "bpf/abi/sweep.h"

#define PATH_BYTES 1024
#define COMM_BYTES 16
#define HOSTNAME_BYTES 64

/* A process that ends sooner is brief. */
#define LASTING_NS 1000000000LL

enum event_type {
    EVENT_STACK,
    EVENT_THREAD,
    EVENT_FILE,
    EVENT_SCAN,
    EVENT_SLEEPER,
    EVENT_EXIT,
    EVENT_CODE,
    EVENT_PROCESS,
    EVENT_TARGET,
    EVENT_EXEC,
    EVENT_END,
    EVENT_NEW_CODE,
    EVENT_TIMER_STOPPED,
    EVENT_DRAIN_NEEDED, /* only a type: the count map is half full */
};

/* Only `depth` frames are sent, leaf first. A caller's address lies inside its call. */
struct stack_event {
    __u32 type;
    __u16 depth;
    __u16 end; /* enum walk_end */
    __u64 hash;
    __u64 process; /* as in thread_labels, if any frame's meaning depends on it; else 0 */
    __u64 frames[USER_FRAMES_MAX];
};

/* A path from its last component to its first, each ended by a NUL. Only `size` bytes are sent. */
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

/* Of a thread's process, as it was when the labels were sent. */
struct process_origin {
    __u64 started;
    __u64 image; /* its own hash or, if it is a fork, that of the ancestor that called exec */
    __u32 ppid;
    __u32 elder_pid; /* of its nearest ancestor that had lived for LASTING_NS */
    __u32 is_interpreter;
    char parent_comm[COMM_BYTES];
    char hostname[HOSTNAME_BYTES];
};

struct thread_event {
    __u32 type;
    __u64 hash;
    struct thread_labels labels;
    struct process_origin origin;
    struct reversed_path cgroup;
};

struct file_event {
    __u32 type;
    __u32 id;
    __u64 key;
    __u64 start, end; /* of the mapping */
    __u32 tid, pid, parent_pid;
    __u32 prefetch; /* a new process has it mapped, but no walk has needed it yet */
    __u64 device;   /* of the file system */
    struct reversed_path path;
};

/* The kernel has stopped a CPU's sampling timer. */
struct timer_stopped_event {
    __u32 type;
    __u32 cpu;
};

/* Asks the daemon to scan a process's mappings: the process runs a file that is not in `files`, or
 * its walks stop before they show whether it has a runtime. */
struct scan_event {
    __u32 type;
    struct task_handle task;
};

/* The user stack and the target of a wait that a sweep reported. */
struct sleeper_event {
    __u32 type;
    __u32 tid;
    __u64 switches;
    __u64 user_stack;
    __u64 target;
    __u32 owner; /* of the mutex, as a tid in the sleeper's pid namespace; or 0 */
    __u32 end;   /* enum walk_end */
};

struct exit_event {
    __u32 type;
    struct thread_totals totals;
};

_Static_assert(sizeof(struct thread_labels) == 64, "labels are hashed as eight words");
