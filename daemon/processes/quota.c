#include "processes/quota.h"

#include <sched.h>
#include <string.h>

#include "base/memory.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define NICE_INCREMENT 19
#define CPUS_MAX 8192

/* cpu.max holds the quota, or "max", and then the period. */
static unsigned cgroup_cpus(const char *root, const char *path) {
    AUTO_FREE char *name = xasprintf("%s%s/cpu.max", root, path);
    AUTO_FCLOSE FILE *file = fopen(name, "re");
    char line[64], *rest;
    if (!file || !fgets(line, sizeof(line), file))
        return 0;
    uint64_t quota_us = strtoull(line, &rest, 10), period_us = strtoull(rest, NULL, 10);
    return period_us ? MIN(MAX(quota_us / period_us, 1), CPUS_MAX) : 0;
}

unsigned quota_cpus(const char *root, const char *path) {
    AUTO_FREE char *ancestor = xstrdup(path);
    unsigned fewest = 0;
    for (char *end = strchr(ancestor, '\0'); end; end = strrchr(ancestor, '/')) {
        *end = '\0';
        unsigned cpus = cgroup_cpus(root, ancestor);
        if (cpus && (!fewest || cpus < fewest))
            fewest = cpus;
    }
    return fewest;
}

static unsigned own_quota_cpus(void) {
    AUTO_FCLOSE FILE *cgroups = fopen("/proc/self/cgroup", "re");
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; cgroups && getline(&line, &capacity, cgroups) > 0;)
        if (!strncmp(line, "0::", strlen("0::"))) {
            line[strcspn(line, "\n")] = '\0';
            return quota_cpus(CGROUP_ROOT, line + strlen("0::"));
        }
    return 0;
}

void quota_confine(int first_cpu) {
    unsigned wanted = own_quota_cpus();
    cpu_set_t set[CPUS_MAX / CPU_SETSIZE];
    if (!wanted || sched_getaffinity(0, sizeof(set), set) < 0)
        return;
    for (unsigned i = 0; i < CPUS_MAX; i++) {
        unsigned cpu = (MAX(first_cpu, 0) + i) % CPUS_MAX;
        if (wanted)
            wanted -= CPU_ISSET_S(cpu, sizeof(set), set);
        else
            CPU_CLR_S(cpu, sizeof(set), set);
    }
    sched_setaffinity(0, sizeof(set), set);
    UNUSED int niceness = nice(NICE_INCREMENT);
}
