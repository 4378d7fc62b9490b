#include "index/demangle.h"

#include <setjmp.h>
#include <string.h>

#include "index/index.h"

/* Keep out libiberty.h, whose xmemdup() is not ours. */
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>

#define MANGLED_MAX 8192
#define ELLIPSIS "..."

struct text {
    struct buffer *output;
    size_t limit;
    jmp_buf full;
};

/* A short symbol can refer back to its own parts and grow without bound, so we jump out of the
 * demangler as soon as the name is long enough. Printing holds nothing that would leak. */
static void text_append(const char *part, size_t length, void *context) {
    struct text *text = context;
    size_t room = text->limit - text->output->size;
    buffer_append(text->output, part, MIN(length, room));
    if (length > room)
        longjmp(text->full, 1);
}

/* Rust's legacy names are C++ names that end in a hash. */
static bool looks_like_rust(const char *symbol, size_t length) {
    return symbol[1] == 'R' || memmem(symbol, length, "17h", 3);
}

static void text_demangle(struct text *text, const char *symbol) {
    size_t length = strnlen(symbol, MANGLED_MAX), start = text->output->size;
    const char *version = memchr(symbol, '@', length);
    /* Go has '@' in the names of vendored packages; a version has no '/' or '(' before it. */
    if (version && strcspn(symbol, "/(") >= (size_t)(version - symbol))
        length = version - symbol;

    if (length > 2 && length < MANGLED_MAX && symbol[0] == '_' && strchr("ZR", symbol[1])) {
        char mangled[MANGLED_MAX];
        *(char *)mempcpy(mangled, symbol, length) = '\0';
        if (looks_like_rust(mangled, length) &&
            rust_demangle_callback(mangled, DMGL_NO_OPTS, text_append, text))
            return;
        text->output->size = start;
        if (cplus_demangle_v3_callback(mangled, DMGL_NO_OPTS, text_append, text))
            return;
        text->output->size = start;
    }
    text_append(symbol, length, text);
}

void demangle(const char *symbol, const char *suffix, struct buffer *output) {
    struct text text;
    text.output = output;
    text.limit = output->size + FUNCTION_NAME_MAX - strlen(suffix) - strlen(ELLIPSIS);
    if (setjmp(text.full) == 0)
        text_demangle(&text, symbol);
    else
        buffer_append(output, ELLIPSIS, strlen(ELLIPSIS));
    buffer_append(output, suffix, strlen(suffix) + 1);
}
