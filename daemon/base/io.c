#include "base/io.h"

#include <errno.h>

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
