/* The names of users, from /etc/passwd alone: a directory service can block, and the daemon must
 * not. */
#pragma once

#include "base/table.h"
#include "base/worker.h"

struct users {
    struct table names;
    struct worker *worker;
    struct passwd_reading *reading;
};

/* Have a thread read the file again if it has changed. If that is slow, the names stay as they are
 * until a later call. */
void users_refresh(struct users *users);

/* NULL for a uid without a name. Borrowed until the next refresh. */
const char *users_name(const struct users *users, uint32_t uid);

void users_clear(struct users *users);
