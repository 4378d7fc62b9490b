/* Chooses what `why` shows unasked: the waits that stand out, with one entry for each cause. */
#pragma once

#include "client/analysis/waits/chain.h"

/* Moves to the front, in their order, the waits whose causes are worth finding, and counts them.
 * `active` is from active_times(). */
size_t screen_select(wait_list *waits, const struct answer *answer, const struct table *active);

/* Sets `folded_under` in the first `count` waits, which have these chains. Moves those that fit on
 * the screen to the front, with their chains, and counts them. */
size_t screen_fold(wait_list *waits, struct chain *chains, size_t count);
