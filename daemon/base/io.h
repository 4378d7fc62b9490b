/* Whole reads and writes on descriptors. Both return 0 or -errno. */
#pragma once

#include "base/buffer.h"

int io_write_all(int fd, const void *bytes, size_t size);

/* Append everything up to the end of the file; -EFBIG if that is more than `limit` bytes. */
int io_read_all(int fd, size_t limit, struct buffer *buffer);
