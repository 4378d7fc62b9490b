/* What the daemon exchanges with the programs that it runs on request. */
#pragma once

#include <linux/types.h>

#define KERNEL_SYMBOL_BYTES 640

/* Ranges of a sleeping thread's memory. The walk adds those that it lacks, a child of the daemon
 * copies them in, and the walk starts again. */
#define MEMORY_COPY_PAGE_BYTES 4096 /* no range is longer */
#define MEMORY_COPY_BYTES (384ULL * MEMORY_COPY_PAGE_BYTES)
#define MEMORY_COPY_RANGES 8192
#define MEMORY_COPY_SLOTS (2ULL * MEMORY_COPY_RANGES)
#define MEMORY_COPY_UNREADABLE 1ULL /* added to the address of a range that cannot be copied */

struct memory_range {
    __u64 address;
    __u32 at; /* in `bytes` */
    __u16 bytes;
    __u16 slot;
};

struct memory_copy {
    __u64 range_count, ranges_copied, bytes_used;
    __u64 sleepers_done;            /* the child's progress, for the daemon */
    __u16 slots[MEMORY_COPY_SLOTS]; /* a hash table of the ranges */
    struct memory_range ranges[MEMORY_COPY_RANGES];
    __u8 bytes[MEMORY_COPY_BYTES];
};

enum mapping_check {
    MAPPING_UNKNOWN,
    MAPPING_AGREES,
    MAPPING_DIFFERS,
};
