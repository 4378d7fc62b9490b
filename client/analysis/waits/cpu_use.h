/* Who had the CPUs while some threads waited for one. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/analysis/waits/history.h"

#define CPU_USERS_MAX 5

/* The processes of one name. */
struct cpu_user {
    double cpus;
    thread_list threads;
};

/* Amounts are average numbers of CPUs, over the windows in which the threads waited. */
struct cpu_use {
    /* If they were throttled: the cgroup whose quota ran out. `users` are then only its processes,
     * and the host's figures are zero. Otherwise NULL. */
    const char *cgroup;
    unsigned count; /* of the host's CPUs */
    double idle, steal;
    double outside;                       /* used by processes that were not recorded */
    struct cpu_user users[CPU_USERS_MAX]; /* from the heaviest */
    size_t user_count;
};

/* `waits` are one or more of the history's samples, all for a CPU or all throttled. */
const struct cpu_use *cpu_use_during(const struct history *history, const sample_list *waits,
                                     struct arena *arena);
