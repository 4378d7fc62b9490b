/* Adding to a stored profile what debug files know: inlined frames, lines and missing names. */
#pragma once

#include "client/debuginfo/search.h"

#define MODULE_ANY 0

/* For the native frames of one module, or of all, in a profile with DETAIL_ADDRESSES. A frame
 * becomes one for its function and one for each call that is inlined at its address, all with that
 * address. Samples are given their new stacks in place, so none may be added afterwards. A module
 * whose files are missing or damaged stays as it is. */
void debuginfo_add(struct profile *profile, const struct search *search, uint32_t module);
