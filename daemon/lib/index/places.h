/* Opening files whose paths a profiled process chooses, and where debug files are kept. */
#pragma once

#include "index/job.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define OWNER_ANY ((uid_t)-1)

/* Open for reading what an O_PATH descriptor refers to, if that is a regular file of root's or of
 * `owner`'s. Nothing else is ever opened: that could block, or stir a device. */
int place_reopen(int path_fd, uid_t owner);
/* The same for a path, which no link or ".." can lead out of `root_fd`. */
int place_open(int root_fd, const char *path, uid_t owner);

#define DEBUG_PLACE_COUNT 4
/* The path of one of the places where GDB would look for the debug file of the binary at
 * `binary_path`, for the caller to free; NULL if the query lacks what that place goes by. */
char *debug_place(unsigned place, const char *debug_directory, const char *binary_path,
                  const struct debug_query *query);
