#include "format/recorded_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define DEPTH_MAX 3 /* of a store: profiles/cpu/FILE */

struct owner {
    uint64_t uid, gid;
};

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Give what we made in a folder to an owner, or without one remove it. It follows no link, and does
 * a folder after what is in it. Returns how many entries the folder had. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static int folder_dispose(int folder, int depth, const struct owner *owner) {
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_entry, NULL);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        struct stat status;
        if (!depth || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            status.st_uid != geteuid())
            continue;
        AUTO_CLOSE int inner = openat(folder, name, FOLDER_FLAGS | O_NOFOLLOW);
        if (inner >= 0)
            folder_dispose(inner, depth - 1, owner);
        if (!owner)
            unlinkat(folder, name, inner >= 0 ? AT_REMOVEDIR : 0);
        else if (fchownat(folder, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) < 0)
            log_line(LOG_DEBUG, -errno, "cannot give %s away", name);
    }
    free(entries);
    return count;
}

int recorded_folder_open(const char *path, struct recorded_folder *ret) {
    io_make_parents(path, 0755, false);
    bool is_new = mkdir(path, 0700) == 0;
    AUTO_CLOSE int fd = is_new || errno == EEXIST ? open(path, FOLDER_FLAGS) : -1;
    if (fd < 0)
        return log_errno(-errno, "cannot make the folder %s", path);
    if (folder_dispose(fd, 0, NULL) != 0)
        return log_refusal(-ENOTEMPTY, "%s is not empty: remove it, or choose another folder",
                           path);
    *ret = (struct recorded_folder){path, MOVE_FD(fd), is_new};
    return 0;
}

void recorded_folder_keep(struct recorded_folder *output) {
    AUTO_CLOSE int fd = MOVE_FD(output->fd);
    struct owner owner;
    if (number_parse(getenv("SUDO_UID") ?: "", &owner.uid) ||
        number_parse(getenv("SUDO_GID") ?: "", &owner.gid))
        return;
    folder_dispose(fd, DEPTH_MAX, &owner);
    if (output->is_new && fchown(fd, owner.uid, owner.gid) < 0)
        log_line(LOG_WARNING, -errno, "only root can read %s", output->path);
}

void recorded_folder_discard(struct recorded_folder *output) {
    folder_dispose(output->fd, DEPTH_MAX, NULL);
    fd_cleanup(&output->fd);
    if (output->is_new)
        rmdir(output->path);
}
