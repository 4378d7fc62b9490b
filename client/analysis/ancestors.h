/* The lasting ancestors under which brief processes add up. */
#pragma once

#include "profile/profile.h"

/* For each of the profile's threads, the pid of that ancestor; 0 unless its process is brief. The
 * caller frees them. */
uint32_t *ancestors_find(const struct profile *profile);
