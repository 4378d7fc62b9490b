/* The names of users, from /etc/passwd alone: a directory service can block, and the daemon must
 * not. */
#pragma once

#include <sys/stat.h>

#include "base/table.h"
#include "base/worker.h"

/* All zeroes has no names yet. It must not move once it has been refreshed. */
struct users {
    struct work work; /* first, so that a pointer to it can be cast */
    struct worker *worker;
    struct table names;

    /* The worker's, while it runs. */
    struct stat status;     /* of the file when it was last read */
    struct table new_names; /* empty unless it has been read again */
};

/* Have a thread read the file again if it has changed. If that is slow, the names stay as they are
 * until a later call. */
void users_refresh(struct users *users);

/* NULL for a uid without a name. Borrowed until the next refresh. */
const char *users_name(const struct users *users, uint32_t uid);

void users_clear(struct users *users);
