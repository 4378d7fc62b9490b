#include "client/record/counters.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/io.h"

static const struct {
    uint32_t type, config;
} events[COUNTED_EVENTS] = {
    [COUNTED_SWITCHES] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    [COUNTED_MIGRATIONS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    [COUNTED_FAULTS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    [COUNTED_CYCLES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    [COUNTED_INSTRUCTIONS] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
};

/* A thread and those that it starts, a cgroup's descriptor, or -1 for the host. */
struct counted_target {
    int id;
    bool is_thread, from_exec;
};

static void open_on_cpu(struct event_counters *counters, struct counted_target target, int cpu) {
    bool is_cgroup = !target.is_thread && target.id >= 0;
    for (enum event_count i = 0; i < COUNTED_EVENTS; i++) {
        struct perf_event_attr attributes = {
            .size = sizeof(attributes),
            .type = events[i].type,
            .config = events[i].config,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .inherit = target.is_thread,
            .disabled = target.from_exec,
            .enable_on_exec = target.from_exec,
        };
        int fd = (int)syscall(SYS_perf_event_open, &attributes, target.id, cpu, -1,
                              PERF_FLAG_FD_CLOEXEC | (is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
        if (fd >= 0)
            VECTOR_PUSH(&counters->fds[i], fd);
    }
}

static void open_on_cpus(struct event_counters *counters, const struct record_request *request,
                         struct counted_target target) {
    bool has_cpus = record_has_cpus(request);
    if (target.is_thread && !has_cpus) {
        open_on_cpu(counters, target, -1);
        return;
    }
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++)
        if (!has_cpus || CPU_ISSET_S(cpu, sizeof(request->cpus), request->cpus))
            open_on_cpu(counters, target, cpu);
}

static void open_for_process(struct event_counters *counters, const struct record_request *request,
                             pid_t pid) {
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    struct dirent **threads = NULL;
    for (int i = scandir(path, &threads, NULL, NULL); i-- > 0; free(threads[i]))
        if (atoi(threads[i]->d_name))
            open_on_cpus(counters, request,
                         (struct counted_target){atoi(threads[i]->d_name), .is_thread = true});
    free(threads);
}

void event_counters_open(struct event_counters *counters, const struct record_request *request,
                         pid_t command) {
    descriptor_limit_raise();
    AUTO_CLOSE int cgroup = open(request->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < request->pid_count; i++)
        open_for_process(counters, request, request->pids[i]);
    if (command)
        open_on_cpus(counters, request, (struct counted_target){command, true, true});
    else if (!request->pid_count && (cgroup >= 0 || !*request->cgroup))
        open_on_cpus(counters, request, (struct counted_target){.id = cgroup});
    counters->are_of_threads_by_cpu = record_has_cpus(request) && (command || request->pid_count);
}

void event_counters_take(struct event_counters *counters, struct counted ret[COUNTED_EVENTS]) {
    for (enum event_count i = 0; i < COUNTED_EVENTS; i++) {
        double value = 0, enabled_ns = 0, running_ns = 0;
        VECTOR_FOREACH(fd, &counters->fds[i]) {
            uint64_t reading[3];
            if (read(*fd, reading, sizeof(reading)) == sizeof(reading)) {
                value += (double)reading[0];
                enabled_ns += (double)reading[1];
                running_ns += (double)reading[2];
            }
            close(*fd);
        }
        /* A processor has few counters, and events take turns on them. That cannot be told from a
         * thread's time on the CPUs that are left out. */
        bool takes_turns = events[i].type == PERF_TYPE_HARDWARE && running_ns > 0 &&
                           !counters->are_of_threads_by_cpu;
        double share = takes_turns ? running_ns / enabled_ns : 1;
        ret[i] = (struct counted){counters->fds[i].count, (uint64_t)(value / share), share};
        VECTOR_FREE(&counters->fds[i]);
    }
}
