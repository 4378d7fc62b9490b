/* Collects the source lines and inlined calls of the addresses in a request. */
#pragma once

#include "base/table.h"
#include "index/inline_stacks.h"
#include "indexer/binary.h"

/* A function, or one inlined call of it. Strings are borrowed, and may be NULL. */
struct scope {
    const char *symbol;
    const char *call_file;
    uint32_t call_line;
    uint32_t caller; /* the scope that it is inlined in, or 0 */
};

/* One of the addresses, and what has been found for it. */
struct lookup {
    uint64_t address;
    uint32_t scope; /* the innermost, or 0 */
    uint32_t line;
    const char *file;   /* borrowed, or NULL */
    const char *folder; /* the base of its and its scopes' relative paths, or NULL */
};

struct locations {
    VECTOR(struct lookup) lookups;
    VECTOR(struct scope) scopes; /* 0 is none */
};

/* `request` has the addresses. */
struct locations *locations_new(struct cursor request);
void locations_free(struct locations *locations);
DEFINE_AUTO(locations)

struct lookups {
    struct lookup *begin, *end;
};

struct lookups locations_in(const struct locations *locations, struct range range);

/* Append the answer that index/inline_stacks.h describes. */
void locations_write(const struct locations *locations, enum lines_state state,
                     struct buffer *output);
