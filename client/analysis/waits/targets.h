/* What some waits were on, with the share of each target. */
#pragma once

#include "client/analysis/arena.h"
#include "client/analysis/waits/history.h"

#define TARGETS_LISTED 10

struct target_share {
    const char *name;
    double share; /* of all the waiting, also of that which has no target */
};

typedef VECTOR(struct target_share) target_list; /* the heaviest, in that order */

/* `weights` are by string of the profile, and 0 is no target. The result is in the arena. */
target_list targets_rank(const struct table *weights, const struct profile *profile,
                         struct arena *arena);

/* The same for waits of one history. */
target_list targets_of_waits(const awaited_list *waits, struct arena *arena);

/* The one that more than half of the waiting was on, or NULL. */
static inline const char *targets_main(const target_list *targets) {
    return targets->count && targets->items->share > 0.5 ? targets->items->name : NULL;
}
