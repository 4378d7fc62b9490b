/* Jobs in two stages, on the caller's thread and a few others. The first stages run side by side.
 * The second run one at a time and in order, so that the result does not depend on the threads. */
#pragma once

#include <stddef.h>

#define PIPELINE_SLOTS 8

/* A job has a slot, below PIPELINE_SLOTS, to itself from its first stage through its second. */
typedef void (*pipeline_stage)(void *context, size_t job, size_t slot);

void pipeline_run(size_t jobs, pipeline_stage prepare, pipeline_stage finish, void *context);
