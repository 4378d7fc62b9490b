/* What the daemon exchanges with the programs that it runs on request. */
#pragma once

#include <linux/types.h>

#define KERNEL_SYMBOL_BYTES 640

/* Pages of a sleeping thread's memory. The walk adds the addresses of those that it lacks, a child
 * of the daemon copies them in, and the walk starts again. */
#define MEMORY_COPY_PAGES 384
#define MEMORY_COPY_PAGE_BYTES 4096
#define MEMORY_COPY_UNREADABLE 1 /* added to the address of a page that cannot be copied */

struct memory_copy {
    __u64 page_count;
    __u64 pages_copied;
    __u64 sleepers_done; /* the child's progress, for the daemon */
    __u64 addresses[MEMORY_COPY_PAGES];
    __u8 pages[MEMORY_COPY_PAGES][MEMORY_COPY_PAGE_BYTES];
};

enum mapping_check {
    MAPPING_UNKNOWN,
    MAPPING_AGREES,
    MAPPING_DIFFERS,
};
