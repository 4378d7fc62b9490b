/* How the daemon tells the programs which cgroup to record. */
#pragma once

#include <linux/types.h>

#define CGROUP_DEPTH_MAX 32

struct scope_path {
    __u64 mount_id;   /* of the cgroup at the root of the mount; 0 for the whole host */
    __u64 size;       /* of `names` */
    char names[1024]; /* from there down, each ended by a NUL */
};
