#include "naming/users.h"

#include <pwd.h>
#include <string.h>

#include "base/units.h"

#define PASSWD_PATH "/etc/passwd"
/* How long the event loop waits for the file: briefly for a new user's name, and longer while it
 * has no names at all. */
#define REREAD_TIMEOUT_NS (50 * NS_PER_MS)
#define FIRST_READ_TIMEOUT_NS (500 * NS_PER_MS)

static void passwd_read(struct work *work) {
    struct users *users = (struct users *)work;
    struct stat status;
    if (stat(PASSWD_PATH, &status) < 0 ||
        (status.st_ino == users->status.st_ino &&
         !memcmp(&status.st_mtim, &users->status.st_mtim, sizeof(status.st_mtim))))
        return;
    AUTO_FCLOSE FILE *file = fopen(PASSWD_PATH, "re");
    for (const struct passwd *user; file && (user = fgetpwent(file));) {
        struct table_entry *entry = table_insert(&users->new_names, user->pw_uid);
        entry->pointer = entry->pointer ?: xstrdup(user->pw_name);
    }
    if (users->new_names.count)
        users->status = status;
}

static void users_take_names(struct users *users) {
    if (!users->new_names.count)
        return;
    table_free_values(&users->names);
    users->names = users->new_names;
    users->new_names = (struct table){0};
}

void users_refresh(struct users *users) {
    if (!users->worker && worker_new("lookback-users", &users->worker) < 0)
        return;
    if (!worker_wait(users->worker, 0))
        return;
    users_take_names(users); /* if they came too late for the last call */
    users->work.run = passwd_read;
    worker_add(users->worker, &users->work);
    if (worker_wait(users->worker, users->names.count ? REREAD_TIMEOUT_NS : FIRST_READ_TIMEOUT_NS))
        users_take_names(users);
}

const char *users_name(const struct users *users, uint32_t uid) {
    return table_pointer(&users->names, uid);
}

void users_clear(struct users *users) {
    worker_free(users->worker);
    table_free_values(&users->new_names);
    table_free_values(&users->names);
}
