/* A thread that waits for an interpreter's global lock is mostly woken by its own timeout, upon
 * which the holder lets go at once. So no waker names the holder. But it is the one thread of the
 * process that can have been running. */
#pragma once

#include "profile/times.h"

/* An on-CPU sample. */
struct run {
    uint32_t pid, tid;
    int64_t at_ns;
    uint64_t weight_us;
};

typedef VECTOR(struct run) run_list;

/* Replace `runs` with the last of a window, for the waits that end in the next one. */
void global_lock_keep_runs(run_list *runs, const struct profile *profile, int64_t end_ns);

/* `waits` are a window's timed waits for such locks, and the profile has its on-CPU samples. Give
 * each that timed out an owner, if nearly all of its process's samples meanwhile are of one thread.
 */
void global_lock_infer_holders(const run_list *earlier, struct profile *profile,
                               sample_vector *waits);
