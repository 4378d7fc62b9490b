#include "capture/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

int scope_path_make(const char *directory, struct scope_path *ret) {
    AUTO_FREE char *path = realpath(directory, NULL);
    if (!path)
        return -errno;

    AUTO_FREE char *copy = xstrdup(path);
    char *mount = copy;
    struct statx status;
    for (unsigned depth = 0;; depth++, mount = dirname(mount)) {
        if (depth == CGROUP_DEPTH_MAX)
            return -ENAMETOOLONG;
        if (statx(AT_FDCWD, mount, 0, STATX_INO, &status) < 0)
            return -errno;
        if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            break;
    }

    const char *names = path + strlen(mount);
    names += *names == '/';
    /* A cgroup's id is its directory's inode number. */
    struct scope_path scope = {.mount_id = status.stx_ino, .size = *names ? strlen(names) + 1 : 0};
    if (scope.size > sizeof(scope.names))
        return -ENAMETOOLONG;
    for (size_t i = 0; i < scope.size; i++)
        scope.names[i] = (char)(names[i] == '/' ? '\0' : names[i]);
    *ret = scope;
    return 0;
}
