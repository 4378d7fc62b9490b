/* The allocator for unwind tables, which share one range of 32-bit words. It evicts and compacts
 * when that range is full. */
#pragma once

#include "base/vector.h"

struct table_place {
    uint64_t first_word, words; /* `words` is 0 while it has no place */
    uint64_t uses;              /* counted by the caller */
};

typedef VECTOR(struct table_place *) table_list;

struct table_space {
    uint64_t capacity_words;
    uint64_t used_words;
    table_list tables; /* by first_word */
};

/* Give a table a place of `words`. If there is no room, tables that are used clearly less lose
 * theirs, least used first, and are added to `evicted`. Others may move down to close the gaps, and
 * are added to `moved` from the lowest. False, with nothing changed, if that is not enough. */
bool table_space_place(struct table_space *space, struct table_place *table, uint64_t words,
                       table_list *evicted, table_list *moved);

/* Does nothing for a table without a place. */
void table_space_release(struct table_space *space, struct table_place *table);
