/* Whole reads and writes on descriptors. They return 0 or -errno. */
#pragma once

#include "base/buffer.h"

int io_write_all(int fd, const void *bytes, size_t size);

/* Append everything up to the end of the file; -EFBIG if that is more than `limit` bytes. */
int io_read_all(int fd, size_t limit, struct buffer *buffer);

/* One message on a Unix socket, with a descriptor unless that is negative. Neither blocks. The
 * second returns the descriptor, -ENOENT if the message has none, or -ENOMSG. */
int io_send_with_fd(int socket_fd, const void *bytes, size_t size, int fd);
int io_receive_with_fd(int socket_fd, void *bytes, size_t size);
