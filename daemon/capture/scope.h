/* The cgroup to record, which is identified by its path. */
#pragma once

#include "bpf/abi/scope.h"

/* Describe a cgroup v2 directory, which must exist, to the programs. -ENAMETOOLONG if they could
 * not follow so long or so deep a path. */
int scope_path_make(const char *directory, struct scope_path *ret);
