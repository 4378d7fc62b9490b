#include "probes/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/log.h"

#define ON_LOCKS "a probe there runs inside locks that it may take itself, and could deadlock"
#define ON_OWN_PATH "lookback's own programs go through it, so a probe there could recurse"
#define IN_NMI "it can interrupt lookback's programs while they hold a lock, and could deadlock"

struct danger {
    const char *reason;
    const char *globs; /* with spaces between them */
};

static const struct danger tracepoint_dangers[] = {
    {ON_LOCKS, "lock:* mmap_lock:* rcu:* preemptirq:*"},
    {ON_OWN_PATH, "bpf_trace:* ipi:* irq_vectors:irq_work_* msr:* exceptions:page_fault_kernel "
                  "context_tracking:*"},
    {IN_NMI, "nmi:* mce:*"},
    {0},
};

static const struct danger function_dangers[] = {
    {ON_LOCKS, "_raw_* do_raw_* *spin_lock* *spin_unlock* *spin_trylock* *queued_*lock* "
               "pv_wait* kvm_wait kvm_kick_cpu lock_acquire lock_release rcu_* __rcu_* *_rcu_lock* "
               "preempt_count_* migrate_disable migrate_enable"},
    {ON_OWN_PATH, "*bpf_* *htab_* *array_map_* *pcpu_freelist_* perf_* __perf_* ___perf_* "
                  "*kprobe* *ftrace* trace_* __traceiter_* *irq_work* *_nofault* unwind_* "
                  "__unwind_* get_perf_callchain *callchain_* ktime_get_mono_fast_ns "
                  "prandom_u32_state memcpy* __memcpy* memset* __memset* fixup_exception "
                  "search_*extable* search_exception_tables kernelmode_fixup_or_oops"},
    {IN_NMI, "nmi_* *_nmi *_nmi_* do_machine_check"},
    {0},
};

static const char *danger_of(const struct danger *danger, const char *name) {
    for (; danger->reason; danger++) {
        AUTO_FREE char *globs = xstrdup(danger->globs);
        for (char *rest = globs; rest;)
            if (fnmatch(strsep(&rest, " "), name, 0) == 0)
                return danger->reason;
    }
    return NULL;
}

const char *tracepoint_danger(const char *name) {
    return danger_of(tracepoint_dangers, name);
}

const char *kernel_function_danger(const char *name) {
    AUTO_FREE char *plain = xasprintf("%.*s", (int)strcspn(name, "."), name);
    return danger_of(function_dangers, plain);
}

/* Through a mount that is attached nowhere: nobody else sees it, and it goes with the file. */
static FILE *tracefs_open(const char *path) {
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    bool made =
        context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    AUTO_CLOSE int mount = made ? (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0) : -1;
    int fd = mount < 0 ? -1 : openat(mount, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        log_errno(-errno, "cannot read the kernel's tracepoints, which takes CAP_SYS_ADMIN");
    return fd < 0 ? NULL : fdopen(fd, "r");
}

int tracepoints_visit(name_visitor visit, void *context) {
    AUTO_FCLOSE FILE *events = tracefs_open("available_events");
    char name[256];
    while (events && fscanf(events, "%255s", name) == 1)
        visit(context, name);
    return events ? 0 : -ENODEV;
}

int tracepoint_id(const char *name, uint64_t *ret) {
    AUTO_FREE char *path = xasprintf("events/%s/id", name);
    *strchrnul(path, ':') = '/';
    AUTO_FCLOSE FILE *stream = tracefs_open(path);
    char text[32];
    if (!stream || !fgets(text, sizeof(text), stream))
        return -ENODEV;
    *ret = strtoull(text, NULL, 10);
    return 0;
}

int kernel_functions_visit(name_visitor visit, void *context) {
    AUTO_FCLOSE FILE *symbols = fopen("/proc/kallsyms", "re");
    if (!symbols)
        return log_errno(-errno, "cannot open /proc/kallsyms");
    char type, name[512];
    while (fscanf(symbols, "%*s %c %511s%*[^\n]", &type, name) == 2)
        if (strchr("tTW", type) && strncmp(name, "__pfx_", strlen("__pfx_")) != 0)
            visit(context, name);
    return 0;
}
