/* A thread that waits for an interpreter's global lock is mostly woken by its own timeout, upon
 * which the holder lets go at once. So no waker names the holder. But it is the one thread of the
 * process that can have been running. */
#pragma once

#include "profile/times.h"

/* `waits` are a window's timed waits for such locks, and the profile has its on-CPU samples. Give
 * each that timed out an owner, if nearly all of its process's samples meanwhile are of one thread.
 */
void global_lock_infer_holders(struct profile *profile, sample_vector *waits);
