#include "client/formats/printable.h"

#include <string.h>
#include <wchar.h>

#include "base/buffer.h"

#define ELLIPSIS "…"

struct glyph {
    size_t size; /* in the text */
    int width;
    bool shown; /* else '?' stands for it */
};

static bool reorders_text(wchar_t character) {
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static struct glyph glyph_at(const char *text) {
    wchar_t character;
    size_t size = mbrtowc(&character, text, MB_CUR_MAX, &(mbstate_t){0});
    if (size > MB_CUR_MAX)
        return (struct glyph){.size = 1, .width = 1};
    int width = reorders_text(character) ? -1 : wcwidth(character);
    return (struct glyph){.size = size, .width = width < 0 ? 1 : width, .shown = width >= 0};
}

int text_width(const char *text) {
    int width = 0;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.size;
    }
    return width;
}

char *text_fit(const char *text, int width) {
    bool cut = text_width(text) > width;
    struct buffer out = {0};
    for (int room = width - cut; *text;) {
        struct glyph glyph = glyph_at(text);
        if ((room -= glyph.width) < 0)
            break;
        buffer_append(&out, glyph.shown ? text : "?", glyph.shown ? glyph.size : 1);
        text += glyph.size;
    }
    if (cut && width > 0)
        buffer_append(&out, ELLIPSIS, strlen(ELLIPSIS));
    buffer_uint(&out, 0, 1);
    return (char *)out.bytes;
}
