/* Finds a process's perf map and has the indexer read it. All of this can block on the process's
 * file system, so it is for a child. */
#pragma once

#include <sys/types.h>

#include "index/perf_map.h"

struct jit_process {
    pid_t pid, namespace_pid;
    uid_t uid;
    int64_t started_ns; /* since the epoch */
};

/* Changes when the file is written or replaced. All zeroes is no file. */
struct jit_stamp {
    uint64_t inode, size;
    int64_t modified_ns;
};

/* An O_PATH descriptor of the /tmp that the process sees; ours, if it has gone and was in our pid
 * namespace. `ret_private`: it is a private /tmp, which may vanish when the process exits. */
int jit_open_tmp(const struct jit_process *process, bool *ret_private);

/* -ENOENT without a map that this process can have written: a regular file, its user's or root's,
 * and written since it started. */
int jit_open_map(const struct jit_process *process, int tmp_fd, struct jit_stamp *ret_stamp);

/* A memfd with `previous` brought up to date. */
int jit_read_map(int map_fd, const struct perf_map *previous);
