/* Who had the CPUs while some threads waited for one. */
#pragma once

#include "client/analysis/waits/cause.h"

#define CPU_USERS_MAX 5

/* The processes of one name. */
struct cpu_user {
    double cpus;
    thread_list threads;
};

/* Amounts are average numbers of CPUs, while the threads waited. */
struct cpu_use {
    /* If they were throttled: the cgroup whose quota ran out. `users` are then only its processes,
     * and the host's figures are zero. Otherwise NULL. */
    const char *cgroup;
    unsigned count; /* of the host's CPUs, or of those to which a stalled thread was confined */
    double idle, steal;
    double outside;                       /* used by processes that were not recorded */
    struct cpu_user users[CPU_USERS_MAX]; /* from the heaviest */
    size_t user_count;
    bool in_doubt; /* it then has no users, and the host's figures are of whole windows */
};

static inline bool cpu_use_is_known(const struct cpu_use *use) {
    return use && (use->cgroup || !use->in_doubt);
}

/* Who had most of the CPUs, unless that was the hypervisor or unrecorded processes. */
static inline const struct cpu_user *cpu_use_main_user(const struct cpu_use *use) {
    return use->user_count && use->users->cpus >= MAX(use->outside, use->steal) ? use->users : NULL;
}

/* `waits` are one or more, all for a CPU or all throttled. */
const struct cpu_use *cpu_use_during(struct history *history, const awaited_list *waits,
                                     struct arena *arena, enum doubt *ret_doubt);
