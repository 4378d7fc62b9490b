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

static bool slice_ends_with(struct slice slice, const char *suffix) {
    size_t length = strlen(suffix);
    return slice.length >= length && !memcmp(slice.text + slice.length - length, suffix, length);
}

/* The last component for which `match` gives something. */
static struct slice innermost(const char *path, struct slice (*match)(struct slice component)) {
    struct slice found = {"", 0};
    for (const char *at = path; *at; at += *at == '/') {
        struct slice component = {at, strcspn(at, "/")}, matched = match(component);
        if (matched.length)
            found = matched;
        at += component.length;
    }
    return found;
}

static struct slice match_unit(struct slice component) {
    for (size_t i = 0; i < LENGTH(unit_suffixes); i++)
        if (slice_ends_with(component, unit_suffixes[i])) {
            /* systemd puts an underscore before a name that the kernel might claim. */
            bool escaped = component.text[0] == '_';
            return (struct slice){component.text + escaped, component.length - escaped};
        }
    return (struct slice){0};
}

/* ID, RUNTIME-ID or SLICE:RUNTIME:ID, with or without ".scope". A conmon is the monitor that
 * CRI-O and podman run beside a container. */
static struct slice match_container(struct slice component) {
    if (slice_ends_with(component, ".scope"))
        component.length -= strlen(".scope");
    if (component.length < CONTAINER_ID_DIGITS)
        return (struct slice){0};
    struct slice prefix = {component.text, component.length - CONTAINER_ID_DIGITS};
    struct slice id = {component.text + prefix.length, CONTAINER_ID_DIGITS};
    bool delimited = !prefix.length || slice_ends_with(prefix, "-") || slice_ends_with(prefix, ":");
    if (!delimited || slice_ends_with(prefix, "conmon-") ||
        strspn(id.text, "0123456789abcdef") != id.length)
        return (struct slice){0};
    return id;
}

struct slice cgroup_unit(const char *path) {
    return innermost(path, match_unit);
}

struct slice cgroup_container(const char *path) {
    return innermost(path, match_container);
}

/* The worker's, while it runs. */
struct passwd_reading {
    struct task task;   /* first, so that the one leads to the other */
    struct stat status; /* of the file when it was last read */
    struct table names; /* empty unless it has been read anew */
};

static void passwd_read(struct task *task) {
    struct passwd_reading *reading = (struct passwd_reading *)task;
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
        users->reading->task.run = passwd_read;
    }
    if (!worker_wait(users->worker, 0))
        return;
    users_take_names(users); /* if they came too late for the last call */
    worker_add(users->worker, &users->reading->task);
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
