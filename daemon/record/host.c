#include "record/host.h"

#include <fcntl.h>
#include <string.h>

/* The columns of the line "cpu"; the second is niced user time. */
static const enum host_counter columns[] = {
    HOST_USER_US,   HOST_USER_US, HOST_SYSTEM_US,  HOST_IDLE_US,
    HOST_IOWAIT_US, HOST_IRQ_US,  HOST_SOFTIRQ_US, HOST_STEAL_US,
};

struct file_start {
    char text[256];
};

/* Empty if it cannot be read. */
static struct file_start read_start(const char *path) {
    struct file_start start = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, start.text, sizeof(start.text) - 1) > 0 ? start : (struct file_start){0};
}

static uint64_t number_after(const char *text, const char *key) {
    const char *found = text ? strstr(text, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* False if the kernel does not measure it. */
static bool read_pressure(struct host_totals *now) {
    struct file_start cpu = read_start("/proc/pressure/cpu");
    if (!*cpu.text)
        return false;
    struct file_start memory = read_start("/proc/pressure/memory");
    struct file_start io = read_start("/proc/pressure/io");
    now->values[HOST_CPU_SOME_US] = number_after(cpu.text, "total=");
    now->values[HOST_MEMORY_SOME_US] = number_after(memory.text, "total=");
    now->values[HOST_MEMORY_FULL_US] = number_after(strstr(memory.text, "full"), "total=");
    now->values[HOST_IO_SOME_US] = number_after(io.text, "total=");
    now->values[HOST_IO_FULL_US] = number_after(strstr(io.text, "full"), "total=");
    return true;
}

void host_count(struct host_totals *totals, struct window *window) {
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
    window->has_pressure = read_pressure(&now);
    struct file_start memory = read_start("/proc/meminfo");
    window->memory_kib = number_after(memory.text, "MemTotal:");
    window->available_kib = number_after(memory.text, "MemAvailable:");

    /* Idle and iowait times can go back, when a CPU goes offline for one. */
    for (int i = 0; i < HOST_COUNTER_COUNT; i++)
        if (now.values[i] > totals->values[i]) {
            window->host[i] += now.values[i] - totals->values[i];
            totals->values[i] = now.values[i];
        }
}
