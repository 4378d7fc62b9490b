#include "record/host.h"

#include <string.h>

/* The columns of the line "cpu"; the second is niced user time. */
static const enum host_counter columns[] = {
    HOST_USER_US,   HOST_USER_US, HOST_SYSTEM_US,  HOST_IDLE_US,
    HOST_IOWAIT_US, HOST_IRQ_US,  HOST_SOFTIRQ_US, HOST_STEAL_US,
};

void host_count(struct host_totals *totals, uint64_t counters[HOST_COUNTER_COUNT]) {
    AUTO_FCLOSE FILE *stat = fopen("/proc/stat", "re");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct host_totals now = {0};
    uint64_t tick_us = 1000000 / sysconf(_SC_CLK_TCK);
    while (stat && getline(&line, &capacity, stat) > 0) {
        char *at = line + strcspn(line, " ");
        if (!strncmp(line, "ctxt ", strlen("ctxt ")))
            now.values[HOST_SWITCHES] = strtoull(at, NULL, 10);
        if (!strncmp(line, "cpu ", strlen("cpu ")))
            for (size_t i = 0; i < LENGTH(columns); i++)
                now.values[columns[i]] += strtoull(at, &at, 10) * tick_us;
    }
    /* Idle and iowait times can go back, when a CPU goes offline for one. */
    for (int i = 0; i < HOST_COUNTER_COUNT; i++)
        if (now.values[i] > totals->values[i]) {
            counters[i] += now.values[i] - totals->values[i];
            totals->values[i] = now.values[i];
        }
}
