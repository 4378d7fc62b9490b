/* Working memory for finding the target of one wait, which bpf/targets/ does. */
#pragma once

#include "bpf/abi/targets.h"

#define EPOLL_TREE_DEPTH 64

/* How well a descriptor of a poll explains the wait. */
enum rank {
    RANK_NONE,
    RANK_POSSIBLE, /* it is the only one, or its request is too old to be awaited */
    RANK_READY,
    RANK_AWAITED, /* plus the age of its request, in ticks */
};

struct polled {
    __u64 file;
    __u64 rank;
    __u64 peer; /* equal for connections to one server; else 0 */
    __u64 fd;
};

struct poll_search {
    __u64 wait_ticks; /* 0 if the wait has not ended */
    struct polled best;
    struct polled unheard; /* a Unix socket whose server is not reading it */
    __u64 ready_count;
    __u64 ready_peer; /* of the descriptor that woke the thread, or 0 */
    __u64 serves;     /* a descriptor is a listener or an accepted socket */
    __u64 count, last_file;

    __u64 cursor, end; /* in whatever is being gone through */
    __u64 eventpoll;
    __u64 depth, random, nodes[EPOLL_TREE_DEPTH];
};

struct target_search {
    __u64 result;    /* the hash, with its flags; or 0 */
    __u64 registers; /* their address, at the top of the kernel stack */
    __u64 base;      /* the struct path that leads from the root to the file, or 0 */
    __u64 is_for_disk;
    __u64 words[16];
    struct poll_search poll;
    struct target_event event;
};
