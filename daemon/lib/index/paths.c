#include "index/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int path_reopen(int path_fd, uid_t owner) {
    struct stat status;
    if (fstat(path_fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EBADFD;
    if (owner != OWNER_ANY && status.st_uid != 0 && status.st_uid != owner)
        return -EPERM;

    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", path_fd);
    /* O_NONBLOCK: do not wait for a lease's holder. */
    int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

int path_open(const char *path) {
    AUTO_CLOSE int path_fd = open(path, O_PATH | O_CLOEXEC);
    return path_fd < 0 ? -errno : path_reopen(path_fd, OWNER_ANY);
}

int path_open_in_root(int root_fd, const char *path, uid_t owner) {
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    /* A rename anywhere on the host can make the kernel fail a ".." with EAGAIN. */
    for (int tries = 0; tries < 8; tries++) {
        AUTO_CLOSE int path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        if (path_fd >= 0)
            return path_reopen(path_fd, owner);
        if (errno != EAGAIN)
            break;
    }
    return -errno;
}

char *debug_path(unsigned number, const char *debug_directory, const char *binary_path,
                 const struct debug_query *query) {
    if (number == 0)
        return strlen(query->build_id) > 2
                   ? xasprintf("%s/.build-id/%.2s/%s.debug", debug_directory, query->build_id,
                               query->build_id + 2)
                   : NULL;

    const char *slash = strrchr(binary_path, '/');
    if (!slash || !*query->link || strchr(query->link, '/'))
        return NULL;
    return xasprintf("%s%.*s/%s%s", number == 3 ? debug_directory : "", (int)(slash - binary_path),
                     binary_path, number == 2 ? ".debug/" : "", query->link);
}
