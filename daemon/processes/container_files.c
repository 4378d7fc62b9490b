#include "processes/container_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "index/paths.h"

#define KUBELET_LOGS "/var/log/containers"

/* A path is the folder, the id and the file; or without a folder, only the file. */
struct place {
    const char *folder, *file;
};

static const struct place system_places[] = {
    {"/run/containerd/io.containerd.runtime.v2.task/k8s.io/", "/config.json"},
    {"/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/", "/config.json"},
    {"/var/lib/docker/containers/", "/config.v2.json"},
    {"/var/snap/docker/common/var-lib-docker/containers/", "/config.v2.json"},
    /* CRI-O, and then podman. */
    {"/run/containers/storage/overlay-containers/", "/userdata/config.json"},
    {NULL, "/var/lib/containers/storage/overlay-containers/containers.json"},
    {NULL, "/var/lib/containers/storage/overlay-containers/volatile-containers.json"},
    {NULL, "/run/containers/storage/overlay-containers/volatile-containers.json"},
    {NULL, "/var/lib/containers/storage/btrfs-containers/containers.json"},
    {NULL, "/var/lib/containers/storage/vfs-containers/containers.json"},
    {NULL, "/var/lib/containers/storage/vfs-containers/volatile-containers.json"},
    {0},
};

static const struct place home_places[] = {
    {".local/share/docker/containers/", "/config.v2.json"},
    {NULL, ".local/share/containers/storage/overlay-containers/containers.json"},
    {NULL, ".local/share/containers/storage/overlay-containers/volatile-containers.json"},
    {NULL, ".local/share/containers/storage/vfs-containers/containers.json"},
    {NULL, ".local/share/containers/storage/vfs-containers/volatile-containers.json"},
    {0},
};

/* Takes over the descriptor, which may be an error. */
static bool read_file(int fd, const char *id, struct container_names *ret) {
    AUTO_CLOSE int file_fd = fd;
    AUTO_CLOSE int output_fd = fd < 0 ? fd : memfd_create("container", MFD_CLOEXEC);
    struct job job = {(const char *[]){"container", id, NULL}, file_fd, -1, .output_fd = output_fd};
    struct container_names names;
    if (output_fd < 0 || job_run(&job) < 0 ||
        pread(output_fd, &names, sizeof(names), 0) != sizeof(names))
        return false;
    names.name[sizeof(names.name) - 1] = names.pod[sizeof(names.pod) - 1] = '\0';
    *ret = names;
    return true;
}

/* A file with the names of kubelet's logs that have the id. */
static int list_logs(const char *id) {
    DIR *folder = opendir(KUBELET_LOGS);
    if (!folder)
        return -errno;
    AUTO_BUFFER list = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strstr(entry->d_name, id))
            buffer_append(&list, entry->d_name, strlen(entry->d_name) + 1);
    closedir(folder);
    AUTO_CLOSE int fd = list.size ? memfd_create("logs", MFD_CLOEXEC) : -ENOENT;
    if (fd < 0 || io_write_all(fd, list.bytes, list.size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -ENOENT;
    return MOVE_FD(fd);
}

static bool read_places(const char *root, const struct place *places, uid_t owner, const char *id,
                        struct container_names *ret) {
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const struct place *place = places; root_fd >= 0 && place->file; place++) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", place->folder ?: "", place->folder ? id : "", place->file);
        if (read_file(path_open_in_root(root_fd, path, owner), id, ret))
            return true;
    }
    return false;
}

/* From /etc/passwd alone, as the names of users are. */
static char *home_of(uid_t uid) {
    AUTO_FCLOSE FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *user; file && (user = fgetpwent(file));)
        if (user->pw_uid == uid)
            return xstrdup(user->pw_dir);
    return NULL;
}

struct container_names container_files_read(const char *id, uid_t owner) {
    struct container_names names = {0};
    AUTO_FREE char *home = owner ? home_of(owner) : NULL;
    if (home)
        read_places(home, home_places, owner, id, &names);
    else if (!read_file(list_logs(id), id, &names))
        read_places("/", system_places, 0, id, &names);
    return names;
}
