/* The one way to read bytes from outside. A read past the end yields zeroes and sets `overrun`,
 * which stays set, so a parser checks once after a group of reads. Integers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size) {
    return (struct cursor){.at = bytes, .end = size ? (const uint8_t *)bytes + size : bytes};
}

static inline size_t cursor_left(const struct cursor *cursor) {
    return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor) {
    cursor->at = cursor->end;
    cursor->overrun = true;
}

/* The next `size` bytes, borrowed, or NULL if there are fewer. */
static inline const void *cursor_bytes(struct cursor *cursor, uint64_t size) {
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return NULL;
    }
    const uint8_t *bytes = cursor->at;
    if (size)
        cursor->at += size;
    return bytes;
}

/* A cursor over the next `size` bytes. It has overrun too if there are fewer. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size) {
    const void *bytes = cursor_bytes(cursor, size);
    struct cursor part = cursor_over(bytes, bytes ? size : 0);
    part.overrun = cursor->overrun;
    return part;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size) {
    uint64_t value = 0;
    const void *bytes = cursor_bytes(cursor, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor) {
    return cursor_uint(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor) {
    return cursor_uint(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor) {
    return cursor_uint(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor) {
    return cursor_uint(cursor, 8);
}

static inline uint64_t cursor_uleb(struct cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline int64_t cursor_sleb(struct cursor *cursor) {
    size_t left = cursor_left(cursor);
    uint64_t value = cursor_uleb(cursor);
    size_t bits = 7 * (left - cursor_left(cursor));
    if (bits > 0 && bits < 64 && (value >> (bits - 1)))
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

/* A string ended by a NUL, borrowed; "" if it has no end. */
static inline const char *cursor_string(struct cursor *cursor) {
    const uint8_t *nul = cursor_left(cursor) ? memchr(cursor->at, 0, cursor_left(cursor)) : NULL;
    if (!nul) {
        cursor_fail(cursor);
        return "";
    }
    const char *text = (const char *)cursor->at;
    cursor->at = nul + 1;
    return text;
}

/* Step over these bytes if they come next. */
static inline bool cursor_accept(struct cursor *cursor, const void *bytes, size_t size) {
    return cursor_left(cursor) >= size && memcmp(cursor->at, bytes, size) == 0 &&
           cursor_bytes(cursor, size);
}
