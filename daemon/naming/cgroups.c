#include "naming/cgroups.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/units.h"

#define PASSWD_PATH "/etc/passwd"
/* A new user's name is worth a short wait, and all names a longer one. */
#define PATIENCE_NS (50 * NS_PER_MS)
#define FIRST_PATIENCE_NS (500 * NS_PER_MS)
#define CONTAINER_ID_DIGITS 64

/* The types of unit that have processes. */
static const char *const unit_suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};

/* The last component for which `match` gives something. */
static struct text innermost(const char *path, struct text (*match)(struct text component)) {
    struct text found = {"", 0};
    for (struct text rest = text_of(path); rest.length;) {
        struct text matched = match(text_take_until(&rest, '/'));
        if (matched.length)
            found = matched;
    }
    return found;
}

static struct text match_unit(struct text component) {
    for (size_t i = 0; i < LENGTH(unit_suffixes); i++)
        if (text_ends(component, unit_suffixes[i])) {
            /* systemd puts an underscore before a name that the kernel might claim. */
            text_strip_start(&component, "_");
            return component;
        }
    return (struct text){0};
}

/* ID, RUNTIME-ID or SLICE:RUNTIME:ID, with or without ".scope". A conmon is the monitor that
 * CRI-O and podman run beside a container. */
static struct text match_container(struct text component) {
    text_strip_end(&component, ".scope");
    if (component.length < CONTAINER_ID_DIGITS)
        return (struct text){0};
    struct text prefix = {component.at, component.length - CONTAINER_ID_DIGITS};
    struct text id = {component.at + prefix.length, CONTAINER_ID_DIGITS};
    bool delimited = !prefix.length || text_ends(prefix, "-") || text_ends(prefix, ":");
    if (!delimited || text_ends(prefix, "conmon-") || !text_all(id, is_hex_digit))
        return (struct text){0};
    return id;
}

struct text cgroup_unit(const char *path) {
    return innermost(path, match_unit);
}

struct text cgroup_container(const char *path) {
    return innermost(path, match_container);
}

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
    if (worker_wait(users->worker, users->names.count ? PATIENCE_NS : FIRST_PATIENCE_NS))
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
    *users = (struct users){0};
}
