#include "base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define READ_SIZE 65536

int io_write_all(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (written < 0)
            return -errno;
        done += written;
    }
    return 0;
}

int io_read_all(int fd, size_t limit, struct buffer *buffer) {
    for (size_t start = buffer->size; buffer->size - start <= limit;) {
        void *room = buffer_extend(buffer, READ_SIZE);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE));
        buffer->size -= READ_SIZE - MAX(got, 0);
        if (got <= 0)
            return got < 0 ? -errno : 0;
    }
    return -EFBIG;
}

void descriptors_close(struct descriptors *descriptors) {
    while (descriptors->count)
        fd_cleanup(&descriptors->fds[--descriptors->count]);
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTORS_PER_MESSAGE * sizeof(int))];
};

int io_send(int socket_fd, const void *bytes, size_t size, const struct descriptors *descriptors) {
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    union control control = {.bytes = {0}};
    if (descriptors && descriptors->count) {
        size_t fds_size = descriptors->count * sizeof(int);
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fds_size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), descriptors->fds, fds_size);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    ssize_t sent = sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 ? -errno : (size_t)sent == size ? 0 : -EAGAIN;
}

ssize_t io_receive(int socket_fd, void *bytes, size_t size, struct descriptors *descriptors) {
    union control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN((DESCRIPTORS_PER_MESSAGE - descriptors->count) * sizeof(int)),
    };
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -errno;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        size_t fds_size = rights->cmsg_len - CMSG_LEN(0);
        memcpy(descriptors->fds + descriptors->count, CMSG_DATA(rights), fds_size);
        descriptors->count += fds_size / sizeof(int);
    }
    return message.msg_flags & MSG_CTRUNC ? -EMFILE : got;
}

int io_send_with_fd(int socket_fd, const void *bytes, size_t size, int fd) {
    return io_send(socket_fd, bytes, size, &(struct descriptors){.fds = {fd}, .count = fd >= 0});
}

int io_receive_with_fd(int socket_fd, void *bytes, size_t size) {
    AUTO_DESCRIPTORS descriptors = {0};
    ssize_t got = io_receive(socket_fd, bytes, size, &descriptors);
    return got > 0 && descriptors.count ? MOVE_FD(descriptors.fds[0]) : -ENOENT;
}

void io_make_parents(const char *path, mode_t mode, bool ignore_umask) {
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        if (mkdir(parent, mode) == 0 && ignore_umask)
            chmod(parent, mode);
        *slash = '/';
    }
}

void descriptor_limit_raise(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

long io_read_number(const char *path, long absent) {
    AUTO_FCLOSE FILE *stream = fopen(path, "re");
    char text[32];
    return stream && fgets(text, sizeof(text), stream) ? strtol(text, NULL, 10) : absent;
}
