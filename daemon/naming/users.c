#include "naming/users.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/units.h"

#define PASSWD_PATH "/etc/passwd"
/* How long the event loop waits for the file: briefly for a new user's name, and longer while it
 * has no names at all. */
#define REREAD_TIMEOUT_NS (50 * NS_PER_MS)
#define FIRST_READ_TIMEOUT_NS (500 * NS_PER_MS)

/* The worker's, while it runs. */
struct passwd_reading {
    struct work work;   /* first, so that the one leads to the other */
    struct stat status; /* of the file when it was last read */
    struct table names; /* empty unless it has been read anew */
};

static void passwd_read(struct work *work) {
    struct passwd_reading *reading = (struct passwd_reading *)work;
    struct stat status;
    if (stat(PASSWD_PATH, &status) < 0 ||
        (status.st_ino == reading->status.st_ino &&
         !memcmp(&status.st_mtim, &reading->status.st_mtim, sizeof(status.st_mtim))))
        return;
    AUTO_FCLOSE FILE *file = fopen(PASSWD_PATH, "re");
    for (const struct passwd *user; file && (user = fgetpwent(file));) {
        struct table_entry *entry = table_insert(&reading->names, user->pw_uid);
        entry->pointer = entry->pointer ?: xstrdup(user->pw_name);
    }
    if (reading->names.count)
        reading->status = status;
}

static void users_take_names(struct users *users) {
    struct table fresh = users->reading->names;
    if (!fresh.count)
        return;
    users->reading->names = (struct table){0};
    table_free_values(&users->names);
    users->names = fresh;
}

void users_refresh(struct users *users) {
    if (!users->worker) {
        if (worker_new("lookback-users", &users->worker) < 0)
            return;
        users->reading = NEW(struct passwd_reading);
        users->reading->work.run = passwd_read;
    }
    if (!worker_wait(users->worker, 0))
        return;
    users_take_names(users); /* if they came too late for the last call */
    worker_add(users->worker, &users->reading->work);
    if (worker_wait(users->worker, users->names.count ? REREAD_TIMEOUT_NS : FIRST_READ_TIMEOUT_NS))
        users_take_names(users);
}

const char *users_name(const struct users *users, uint32_t uid) {
    return table_pointer(&users->names, uid);
}

void users_clear(struct users *users) {
    worker_free(users->worker);
    if (users->reading)
        table_free_values(&users->reading->names);
    free(users->reading);
    table_free_values(&users->names);
}
