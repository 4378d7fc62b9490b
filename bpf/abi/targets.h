/* What a wait is on. Like a stack, a target is known by a hash, and is sent once. */
#pragma once

#include "bpf/abi/events.h"

#define UNIX_NAME_BYTES 108

enum target_kind {
    TARGET_NONE,
    TARGET_TCP, /* the peer's `address`, and its port in `number` */
    TARGET_UDP,
    TARGET_TCP_IN, /* the local port */
    TARGET_UDP_IN,
    TARGET_UNIX,       /* `number` bytes of `name` */
    TARGET_SOCKETPAIR, /* the lower of its two inode numbers */
    TARGET_PIPE,       /* its inode number */
    TARGET_FILE,       /* `path`, which the system call works on */
    TARGET_FAULT,      /* `path`, which is mapped where the fault is */
    TARGET_FUTEX,      /* its address, and `place` */
};

/* Flags in the hash of a poll's target, as a count or a sleeper has it. */
#define TARGET_AWAITED (1ULL << 63)    /* a request to it was outstanding */
#define TARGET_UNANSWERED (1ULL << 62) /* and something else ended the wait */
#define TARGET_HASH(target) ((target) & (TARGET_UNANSWERED - 1))

struct target {
    __u64 kind; /* enum target_kind */
    __u64 number;
    union {
        __u32 address[4]; /* IPv6, or IPv4 mapped into it */
        char name[UNIX_NAME_BYTES];
        __u64 place; /* as a native frame: a file, and an offset that may lie past its end; or 0 */
        __u64 identity[14]; /* of a file: whatever tells it from others */
    };
};

/* What a descriptor of a process is, if it is a socket or a pipe. */
struct descriptor_target {
    struct target target;
    /* TARGET_AWAITED if a request to it is outstanding. TARGET_UNANSWERED if one may be: it is old,
     * or a Unix socket's server has read it. */
    __u64 flags;
    __u64 received; /* bytes, by a TCP socket */
};

/* Only the used part of `path` is sent. */
struct target_event {
    __u32 type;
    __u64 hash;
    struct target target;
    struct reversed_path path;
};
