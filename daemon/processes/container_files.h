/* Finds the files in which container runtimes keep a container's names, and has the indexer read
 * them. It can block, so it is for a child. No runtime is asked anything. */
#pragma once

#include "index/job.h"

#include <sys/types.h>

#define CONTAINER_ID_DIGITS 64

/* `owner` is the user whose rootless container it may be, or 0. All zeroes if no file names it. */
struct container_names container_files_read(const char *id, uid_t owner);
