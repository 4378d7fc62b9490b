/* Symbols as people read them. */
#pragma once

#include "base/buffer.h"

/* Append the symbol, then `suffix` and a NUL, in at most FUNCTION_NAME_MAX bytes before the NUL.
 * C++ and Rust names are demangled, without parameters or hashes; versions are left out. */
void demangle(const char *symbol, const char *suffix, struct buffer *output);
