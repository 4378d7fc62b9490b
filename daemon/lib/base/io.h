/* Whole reads and writes, passing descriptors over Unix sockets, and making folders. Errors are
 * -errno. */
#pragma once

#include "base/buffer.h"

int io_write_all(int fd, const void *bytes, size_t size);

/* Append everything up to the end of the file; -EFBIG if that is more than `limit` bytes. */
int io_read_all(int fd, size_t limit, struct buffer *buffer);

/* The number in a file such as those of /sys, or `absent`. */
long io_read_number(const char *path, long absent);

#define DESCRIPTORS_PER_MESSAGE 64

struct descriptors {
    int fds[DESCRIPTORS_PER_MESSAGE];
    size_t count;
};

void descriptors_close(struct descriptors *descriptors);
#define AUTO_DESCRIPTORS CLEANUP(descriptors_close) struct descriptors

/* Never blocks: -EAGAIN if the bytes do not all fit in the socket's buffer. The descriptors may be
 * NULL, and stay the caller's. */
int io_send(int socket_fd, const void *bytes, size_t size, const struct descriptors *descriptors);
/* One read, which blocks if the socket does. Returns the number of bytes, and appends to the
 * descriptors; -EMFILE if some of those did not arrive. */
ssize_t io_receive(int socket_fd, void *bytes, size_t size, struct descriptors *descriptors);

/* The same with at most one descriptor; a negative `fd` sends none. The second returns the
 * descriptor, or -ENOENT if none came. */
int io_send_with_fd(int socket_fd, const void *bytes, size_t size, int fd);
int io_receive_with_fd(int socket_fd, void *bytes, size_t size);

/* Make the missing folders above `path`. Failures show when the caller uses the path. */
void io_make_parents(const char *path, mode_t mode, bool ignore_umask);

/* To the hard limit. The usual soft one of 1024 is only for the sake of select(). */
void descriptor_limit_raise(void);
