/* The records of the event ring for a process's exec and its end. */
#pragma once

#include "bpf/abi/events.h"

#define EXEC_PATH_BYTES 256
#define EXEC_ARGUMENT_BYTES 512

/* Sent for an interpreter, and for a program whose name the kernel has cut. */
struct exec_event {
    __u32 type;
    __u32 size; /* of `arguments`: 0 for any but an interpreter */
    __u64 process;
    char path[EXEC_PATH_BYTES];
    char arguments[EXEC_ARGUMENT_BYTES]; /* their start */
};

/* A signal that may end a process. */
struct sent_signal {
    __u64 time;
    __u32 number; /* 0 if there is none */
    /* Of the sender. The kernel has pid 0. */
    __u32 pid, ppid, uid;
    char comm[COMM_BYTES], parent_comm[COMM_BYTES];
};

struct end_event {
    __u32 type;
    __u32 status; /* as wait() gives it */
    __u64 thread; /* the hash of its last thread */
    __u64 time;
    __u32 is_oom_victim;
    struct sent_signal signal; /* the last */
};
