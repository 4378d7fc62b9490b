#include "base/memory.h"

#include <stdarg.h>
#include <string.h>

#include "base/log.h"

static void *allocated(void *memory) {
    if (!memory) {
        log_error("out of memory");
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size) {
    return allocated(calloc(count ?: 1, size ?: 1));
}

void *xreallocarray(void *old, size_t count, size_t size) {
    return allocated(reallocarray(old, count ?: 1, size ?: 1));
}

void *xcalloc_dense(size_t count, size_t size) {
    return memset(xreallocarray(NULL, count, size), 0, count * size);
}

void *xmemdup(const void *bytes, size_t size) {
    void *copy = xreallocarray(NULL, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *xstrdup(const char *text) {
    return allocated(strdup(text));
}

char *xasprintf(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}
