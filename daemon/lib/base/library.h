/* Shared libraries that are loaded at their first use, so that no other run waits for them. */
#pragma once

#include <stddef.h>

/* With a list `#define FOO_FUNCTIONS(X) X(foo_open) X(foo_close)`, declare their pointers by
 * `static struct { FOO_FUNCTIONS(LIBRARY_POINTER) } libfoo;` and name them by LIBRARY_NAME. */
#define LIBRARY_POINTER(function) typeof(function) *function; // NOLINT(bugprone-macro-parentheses)
#define LIBRARY_NAME(function) #function,

/* Fill a structure of pointers from the first of the files that loads. Both lists end in NULL.
 * Returns 0, or a logged error. The library stays loaded. */
int library_load(const char *const *files, const char *const *functions, void *ret);
