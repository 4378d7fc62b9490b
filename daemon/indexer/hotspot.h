/* Works out the layout that the HotSpot walker needs, from a running VM's own tables. */
#pragma once

#include "index/job.h"

struct hotspot_request {
    uint64_t base; /* as in struct runtime_entry */
    uint64_t fields_at, types_at;
};

/* -EAGAIN if the VM has not got far enough. One that cannot be walked is no error: the report then
 * has a problem. */
int hotspot_describe(int memory_fd, const struct hotspot_request *request,
                     struct runtime_report *ret);
