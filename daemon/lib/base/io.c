#include "base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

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

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int io_send_with_fd(int socket_fd, const void *bytes, size_t size, int fd) {
    union one_descriptor control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int io_receive_with_fd(int socket_fd, void *bytes, size_t size) {
    union one_descriptor control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    if (recvmsg(socket_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
        return -ENOMSG;
    int fd = -ENOENT;
    if (CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}
