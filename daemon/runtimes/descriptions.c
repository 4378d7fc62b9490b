#include "runtimes/descriptions.h"

#include "base/buffer.h"

struct cursor description_take_bytes(struct cursor *words, unsigned *ret_character_bytes) {
    size_t bytes = cursor_u32(words);
    *ret_character_bytes = cursor_u32(words);
    struct cursor padded = cursor_take(words, MIN(roundup(bytes, 8), cursor_left(words)));
    return cursor_take(&padded, MIN(bytes, cursor_left(&padded)));
}

/* An invalid code point comes out as invalid UTF-8, which the profile replaces. */
static void append_utf8(struct buffer *text, uint32_t character) {
    int trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    uint8_t lead = trailing ? 0xff80 >> trailing : 0;
    buffer_uint(text, lead | (character ?: '?') >> 6 * trailing, 1);
    while (trailing--)
        buffer_uint(text, 0x80 | (character >> 6 * trailing & 0x3f), 1);
}

char *description_take_text(struct cursor *words) {
    unsigned width;
    struct cursor characters = description_take_bytes(words, &width);
    AUTO_BUFFER text = {0};
    while (width >= 1 && width <= 4 && cursor_left(&characters) >= width)
        append_utf8(&text, cursor_uint(&characters, width));
    buffer_uint(&text, 0, 1);
    return xstrdup((const char *)text.bytes);
}

char *description_take_utf8(struct cursor *words) {
    unsigned width;
    struct cursor bytes = description_take_bytes(words, &width);
    int size = (int)cursor_left(&bytes);
    return xasprintf("%.*s", size, size ? (const char *)bytes.at : "");
}
