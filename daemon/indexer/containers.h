/* A container's names, from the files that its runtime keeps. */
#pragma once

#include "base/text.h"
#include "index/job.h"

#define CONTAINER_FILE_BYTES_MAX (32U << 20)

/* The text is a list of kubelet's log files, each ended by a NUL; an OCI config.json; Docker's
 * config.v2.json; or podman's list of containers. -ENOENT if it does not name the container. */
int container_names_read(struct text text, const char *id, struct container_names *ret);
