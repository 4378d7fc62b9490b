/* Bytes being written, in the encodings that a cursor reads. All zeroes is an empty buffer. */
#pragma once

#include "base/memory.h"

struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

/* Add `size` bytes for the caller to fill. Valid until the buffer next grows. */
__attribute__((returns_nonnull)) void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_uint(struct buffer *buffer, uint64_t value, size_t size);
void buffer_uleb(struct buffer *buffer, uint64_t value);
void buffer_clear(struct buffer *buffer);

#define AUTO_BUFFER CLEANUP(buffer_clear) struct buffer
