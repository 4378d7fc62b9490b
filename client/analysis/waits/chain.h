/* Follows waits to their causes: who ended each, what that thread waited for, and so on. */
#pragma once

#include "client/analysis/waits/ranking.h"

/* To the first `count` of `objects` add, for the wait in the same position, `chain`, `cause_of` and
 * `followed`, the range that it rests on; and `cpus` if it waited for one. `deadlocked` has tids.
 * Returns 0, or a logged error that a command can return. */
int json_add_chains(struct json_object *objects, const struct wait *waits, size_t count,
                    const struct answer *answer, const struct query *query,
                    const struct table *deadlocked);
