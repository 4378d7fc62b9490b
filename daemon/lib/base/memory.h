/* Ownership and allocation. Every input is bounded before it is allocated for, so running out of
 * memory is no error to recover from: the allocators log it and abort. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))

/* DEFINE_AUTO(foo) after `void foo_free(struct foo *)` lets `AUTO(foo) *x = NULL;` free x at the
 * end of its scope. */
#define DEFINE_AUTO(type)                                   \
    static inline void type##_cleanup(struct type **slot) { \
        type##_free(*slot);                                 \
    }
#define AUTO(type) __attribute__((cleanup(type##_cleanup))) struct type
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(pointer_cleanup)
#define AUTO_CLOSE CLEANUP(fd_cleanup)
#define AUTO_FCLOSE CLEANUP(stream_cleanup)

/* Yield the value and leave the variable empty, so that its cleanup does nothing. */
#define MOVE(pointer)                       \
    ({                                      \
        typeof(pointer) moved_ = (pointer); \
        (pointer) = NULL;                   \
        moved_;                             \
    })
#define MOVE_FD(fd)        \
    ({                     \
        int moved_ = (fd); \
        (fd) = -1;         \
        moved_;            \
    })

static inline void pointer_cleanup(void *slot) {
    free(*(void **)slot);
}

static inline void fd_cleanup(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline void stream_cleanup(FILE **stream) {
    if (*stream)
        fclose(*stream);
}

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
/* For memory that is read all over before it is written, where calloc() would fault twice. */
__attribute__((returns_nonnull)) void *xcalloc_dense(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) void *xmemdup(const void *bytes, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
