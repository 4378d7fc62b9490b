/* Which functions never return, judged by their callers: a call that is followed by another
 * function's entry has nowhere to return to. */
#pragma once

#include "indexer/functions.h"
#include "indexer/gaps.h"

/* Add the addresses of those that the gaps call, as keys. */
void noreturn_find(const struct binary *binary, const struct gaps *gaps,
                   const struct functions *functions, struct table *ret);
