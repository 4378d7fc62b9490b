#include "server/listener.h"

#include "base/log.h"
#include "protocol/message.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define BACKLOG 256

static int remove_stale(const struct sockaddr_un *address) {
    const char *path = address->sun_path;
    struct stat existing;
    if (lstat(path, &existing) < 0)
        return 0;
    if (!S_ISSOCK(existing.st_mode))
        return log_refusal(-EEXIST, "%s exists and is not a socket", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return log_errno(-errno, "cannot make a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno == EAGAIN || errno == EPROTOTYPE)
        return log_refusal(-EADDRINUSE,
                           "%s is in use by another daemon (stop it, or choose another --socket)",
                           path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return log_errno(-errno, "cannot replace the socket %s", path);
    return 0;
}

int listener_open(const char *path, gid_t group, struct listener **ret) {
    struct sockaddr_un address;
    int error = socket_address(path, &address);
    if (error < 0)
        return log_errno(error, "cannot listen on %s", path);
    io_make_parents(path, 0755, true);
    if ((error = remove_stale(&address)) < 0)
        return error;

    AUTO(listener) *listener = NEW(struct listener);
    *listener = (struct listener){.fd = socket(AF_UNIX, SOCKET_TYPE, 0), .path = xstrdup(path)};
    struct stat bound;
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        lstat(path, &bound) < 0)
        return log_errno(-errno, "cannot create the socket %s", path);
    listener->device = bound.st_dev;
    listener->inode = bound.st_ino;

    /* Nobody can connect before listen(), so the umask never decides who may. */
    if (chmod(path, 0660) < 0)
        return log_errno(-errno, "cannot set the mode of %s", path);
    if (lchown(path, -1, group) < 0)
        log_line(LOG_WARNING, -errno, "cannot give %s to the group %u", path, group);
    if (listen(listener->fd, BACKLOG) < 0)
        return log_errno(-errno, "cannot listen on %s", path);
    *ret = MOVE(listener);
    return 0;
}

void listener_free(struct listener *listener) {
    if (!listener)
        return;
    struct stat present;
    if (lstat(listener->path, &present) == 0 && present.st_dev == listener->device &&
        present.st_ino == listener->inode)
        unlink(listener->path);
    fd_cleanup(&listener->fd);
    free(listener->path);
    free(listener);
}
