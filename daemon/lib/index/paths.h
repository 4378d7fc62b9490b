/* Opening files whose paths a profiled process chooses, and the paths of debug files. */
#pragma once

#include "index/job.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define OWNER_ANY ((uid_t)-1)

/* Open for reading what an O_PATH descriptor refers to, if that is a regular file of root's or of
 * `owner`'s. Nothing else is ever opened: that could block, or have side effects on a device. */
int path_reopen(int path_fd, uid_t owner);
/* The same for a path, whoever's file it is. */
int path_open(const char *path);
/* The same for a path which no link or ".." can lead out of `root_fd`. */
int path_open_in_root(int root_fd, const char *path, uid_t owner);

#define DEBUG_PATH_COUNT 4
/* One of the paths at which GDB would look for the debug file of `binary_path`, for the caller to
 * free. NULL if the query lacks the build id or the link that this path is made from. */
char *debug_path(unsigned number, const char *debug_directory, const char *binary_path,
                 const struct debug_query *query);
