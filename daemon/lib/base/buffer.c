#include "base/buffer.h"

#include <string.h>

void *buffer_extend(struct buffer *buffer, size_t size) {
    if (!buffer->bytes || size > buffer->capacity - buffer->size) {
        buffer->capacity = MAX(buffer->size + size, 2 * buffer->capacity + 64);
        buffer->bytes = xreallocarray(buffer->bytes, buffer->capacity, 1);
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_uint(struct buffer *buffer, uint64_t value, size_t size) {
    buffer_append(buffer, &value, size);
}

void buffer_uleb(struct buffer *buffer, uint64_t value) {
    uint8_t *at = buffer_extend(buffer, 10);
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    buffer->size = at - buffer->bytes;
}

void buffer_clear(struct buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
