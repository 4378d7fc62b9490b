/* Other tools' function names, made the same as those that the daemon gives. */
#pragma once

#include "base/buffer.h"
#include "base/text.h"

/* Whether it looks like a C++ or Rust symbol that nothing has demangled. */
static inline bool name_is_mangled(struct text name) {
    return text_starts(name, "_Z") || text_starts(name, "_R");
}

/* A symbol demangled, and without its version. The result is in `scratch`, which is emptied. */
struct text name_demangle(struct text symbol, struct buffer *scratch);

/* A demangled name without its parameter list and all that follows that. */
struct text name_without_parameters(struct text name);
