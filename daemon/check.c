#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/bpf.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "capture/scope.h"
#include "privileges.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
/* The kernel gives the host's own namespaces fixed inode numbers. */
#define HOST_PID_NAMESPACE 0xeffffffc
#define HOST_USER_NAMESPACE 0xeffffffd
#define VERSION(major, minor, patch) ((uint64_t)(major) << 40 | (uint64_t)(minor) << 20 | (patch))

enum severity {
    PASSED,
    NOTED,  /* worth knowing, but not a line in the log at every start */
    WARNED, /* recording works, with less detail */
    FAILED,
};

struct check {
    const struct config *config;
    const char *subject;
    unsigned failures;
};

__attribute__((format(printf, 4, 5))) static void
report(struct check *check, enum severity severity, const char *remedy, const char *format, ...) {
    static const char *const words[] = {"ok", "note", "warning", "FAILED"};
    char finding[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof(finding), format, arguments);
    va_end(arguments);

    check->failures += severity == FAILED;
    if (check->config->check) {
        printf("%-8s %-13s %s\n", words[severity], check->subject, finding);
        if (remedy)
            printf("%22s remedy: %s\n", "", remedy);
    } else if (severity >= WARNED) {
        log_line(severity == FAILED ? LOG_ERR : LOG_WARNING, 0, "%s (%s)", finding, remedy);
    }
}

struct kernel_version kernel_version_parse(const char *release, const char *build) {
    const char *debian = strstr(build, " Debian ");
    struct kernel_version version = {0};
    sscanf(debian ? debian + strlen(" Debian ") : release, "%u.%u.%u", &version.major,
           &version.minor, &version.patch);
    return version;
}

const char *kernel_version_problem(struct kernel_version version) {
    uint64_t number = VERSION(version.major, version.minor, version.patch);
    if (number < VERSION(6, 1, 0))
        return "is too old";
    if (number < VERSION(6, 1, 36) || (number >= VERSION(6, 2, 0) && number < VERSION(6, 3, 10)))
        return "can lock up when BPF reads user memory in an interrupt";
    return NULL;
}

bool kernel_version_filters_returns(struct kernel_version version) {
    uint64_t number = VERSION(version.major, version.minor, version.patch);
    return (number >= VERSION(6, 11, 0) && number < VERSION(6, 12, 14)) ||
           (number >= VERSION(6, 13, 0) && number < VERSION(6, 13, 3));
}

bool kernel_version_preempts_tracepoints(struct kernel_version version) {
    return version.major >= 7;
}

static void check_kernel(struct check *check) {
    struct utsname names;
    uname(&names);
    struct kernel_version version = kernel_version_parse(names.release, names.version);
    const char *problem = kernel_version_problem(version);
    report(check, problem ? FAILED : PASSED,
           problem ? "upgrade to Linux 6.1.36 or a later 6.1, or to 6.3.10 or later" : NULL,
           "Linux %u.%u.%u%s%s", version.major, version.minor, version.patch, problem ? " " : "",
           problem ?: "");

    char lockdown[128];
    AUTO_FCLOSE FILE *stream = fopen("/sys/kernel/security/lockdown", "re");
    if (stream && fgets(lockdown, sizeof(lockdown), stream) && strstr(lockdown, "[confidential"))
        report(check, FAILED, "boot with lockdown=integrity",
               "lockdown=confidentiality keeps BPF from reading kernel memory");
}

static void check_btf(struct check *check) {
    if (access(BTF_PATH, R_OK) < 0)
        report(check, FAILED, "mount /sys, and use a kernel built with CONFIG_DEBUG_INFO_BTF=y",
               "the kernel has no BTF at " BTF_PATH);
    else
        report(check, PASSED, NULL, BTF_PATH);
}

static void check_namespaces(struct check *check) {
    struct stat pid, user;
    if (stat("/proc/self/ns/pid", &pid) < 0 || pid.st_ino != HOST_PID_NAMESPACE)
        report(check, FAILED, "run on the host, or in a container with --pid=host",
               "the host's processes cannot be seen from this pid namespace");
    else if (stat("/proc/self/ns/user", &user) == 0 && user.st_ino != HOST_USER_NAMESPACE)
        report(check, FAILED, "run on the host, or in a container with --userns=host",
               "capabilities in a user namespace do not allow BPF");
    else
        report(check, PASSED, NULL, "the host's");
}

static void check_capabilities(struct check *check) {
    size_t count, missing = 0;
    const struct privilege *needed = privileges_needed(&count);
    for (const struct privilege *privilege = needed; privilege < needed + count; privilege++)
        if (!privilege_held(privilege->capability)) {
            missing++;
            report(check, privilege->essential ? FAILED : WARNED,
                   "run as root or as lookbackd.service, or grant it", "%s is needed to %s",
                   privilege->name, privilege->purpose);
        }
    if (!missing)
        report(check, PASSED, NULL, "all %zu that this host demands", count);
}

/* With the capabilities in place, only a filter or a security module can still say no. */
static void check_system_calls(struct check *check) {
    size_t count;
    const struct privilege *needed = privileges_needed(&count);
    for (size_t i = 0; i < count; i++)
        if (needed[i].essential && !privilege_held(needed[i].capability))
            return;

    union bpf_attr map;
    memset(&map, 0, sizeof(map));
    map.map_type = BPF_MAP_TYPE_ARRAY;
    map.key_size = map.value_size = sizeof(uint32_t);
    map.max_entries = 1;
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .disabled = true,
    };
    const char *refused = "bpf";
    AUTO_CLOSE int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
    if (fd >= 0) {
        close(fd);
        refused = "perf_event_open";
        fd = (int)syscall(SYS_perf_event_open, &event, -1, sched_getcpu(), -1, 0);
    }
    if (fd < 0)
        report(check, FAILED, "allow it in the seccomp filter or the security module's policy",
               "%s() is refused: %s", refused, strerror(errno));
    else
        report(check, PASSED, NULL, "bpf, perf_event_open");
}

static void check_sysctls(struct check *check) {
    const struct {
        const char *name;
        long least, most, advised;
        const char *effect;
    } wanted[] = {
        {"kernel/yama/ptrace_scope", 0, 2, 2, "threads have no user stack while they sleep"},
        {"net/core/bpf_jit_enable", 1, 2, 1, "recording costs several times as much"},
        {"kernel/perf_event_max_sample_rate", (long)check->config->frequency_hz, LONG_MAX, 100000,
         "the kernel allows less than the frequency"},
        {"kernel/perf_event_max_stack", KERNEL_FRAMES_MAX, LONG_MAX, KERNEL_FRAMES_MAX,
         "deeper kernel stacks lose their callers, and such wake-ups their waker"},
    };
    size_t problems = 0;
    for (size_t i = 0; i < LENGTH(wanted); i++) {
        long value = sysctl_number(wanted[i].name, wanted[i].least);
        if (value >= wanted[i].least && value <= wanted[i].most)
            continue;
        problems++;
        AUTO_FREE char *name = xstrdup(wanted[i].name);
        for (char *at = name; (at = strchr(at, '/'));)
            *at = '.';
        AUTO_FREE char *remedy = xasprintf("set %s=%ld in /etc/sysctl.d", name, wanted[i].advised);
        report(check, WARNED, remedy, "%s is %ld, so %s", name, value, wanted[i].effect);
    }
    if (!problems)
        report(check, PASSED, NULL, "none is in the way");
}

static void check_cgroup(struct check *check) {
    static const char remedy[] = "give a directory under the mount that `findmnt -t cgroup2` shows";
    const char *path = check->config->cgroup;
    struct statfs filesystem;
    struct scope_path scope;
    AUTO_CLOSE int fd = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (!path)
        report(check, PASSED, NULL, "the whole host");
    else if (fd < 0 || fstatfs(fd, &filesystem) < 0)
        report(check, FAILED, remedy, "cannot open the cgroup %s: %s", path, strerror(errno));
    else if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
        report(check, FAILED, remedy, "%s is not a cgroup v2 directory", path);
    else if (scope_path_make(path, &scope) == -ENAMETOOLONG)
        report(check, FAILED, "give one of its parents",
               "cannot follow the cgroup %s: it is over %d levels or %zu bytes below the mount",
               path, CGROUP_DEPTH_MAX - 1, sizeof(scope.names));
    else
        report(check, PASSED, NULL, "%s", path);
}

/* Only for --check, since a start loads the programs anyway; and not after a failure above, which
 * this would only repeat in vaguer words. */
static void check_programs(struct check *check) {
    if (!check->config->check || check->failures)
        return;
    struct capture_options options = config_capture_options(check->config);
    AUTO_FREE char *cause = capture_check(&options);
    if (cause)
        report(check, FAILED, CAPTURE_LOAD_REMEDY, "%s", cause);
    else
        report(check, PASSED, NULL, "the kernel has verified and loaded them");
}

/* Whether files can be made in the directory, once it is itself made if need be. */
static int directory_probe(const char *path, uint64_t *ret_free_bytes) {
    AUTO_FREE char *copy = xstrdup(path);
    char *nearest = copy;
    AUTO_CLOSE int fd = -1;
    while ((fd = open(nearest, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        if (errno != ENOENT || !strcmp(nearest, "."))
            return -errno;
        nearest = dirname(nearest);
    }
    struct statfs filesystem;
    if (faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0 || fstatfs(fd, &filesystem) < 0)
        return -errno;
    *ret_free_bytes = filesystem.f_bavail * filesystem.f_bsize;
    return 0;
}

static void check_state_dir(struct check *check) {
    const struct config *config = check->config;
    uint64_t free_bytes = 0;
    int error = directory_probe(config->state_dir, &free_bytes);
    /* Recording into memory until the disk is mended is better than not starting. */
    if (error < 0)
        report(check, error == -EROFS && !check->config->check ? WARNED : FAILED,
               "make it a writable directory, or choose another --state-dir",
               "cannot write to %s: %s", config->state_dir, strerror(-error));
    else if (free_bytes < config->max_size_bytes)
        report(check, NOTED, "free some space, or lower --max-size",
               "%s has %s free, and may grow to %s", config->state_dir, size_text(free_bytes).text,
               size_text(config->max_size_bytes).text);
    else
        report(check, PASSED, NULL, "%s, %s free", config->state_dir, size_text(free_bytes).text);
}

static void check_socket(struct check *check) {
    const char *path = check->config->socket;
    if (!path)
        return;
    size_t length_max = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    AUTO_FREE char *copy = xstrdup(path);
    uint64_t free_bytes;
    int error = directory_probe(dirname(copy), &free_bytes);
    struct stat existing;
    if (strlen(path) > length_max)
        report(check, FAILED, "choose a shorter --socket", "%s is longer than %zu bytes", path,
               length_max);
    else if (error < 0)
        report(check, FAILED, "make its directory writable, or choose another --socket",
               "cannot create %s: %s", path, strerror(-error));
    else if (lstat(path, &existing) == 0 && !S_ISSOCK(existing.st_mode))
        report(check, FAILED, "move it away, or choose another --socket",
               "%s exists and is not a socket", path);
    else
        report(check, PASSED, NULL, "%s", path);
}

static void check_group(struct check *check) {
    if (getgrnam("lookback"))
        report(check, PASSED, NULL, "members of \"lookback\" can query");
    else
        report(check, NOTED, "groupadd --system lookback",
               "there is no group \"lookback\", so only root can query");
}

/* A file that does not parse never gets this far. */
static void check_settings(struct check *check) {
    const struct config *config = check->config;
    report(check, PASSED, NULL, "%s: %" PRIu64 " Hz, windows of %s, kept for %s or up to %s",
           config->file ?: "no file", config->frequency_hz, duration_text(config->window_ns).text,
           duration_text(config->retain_ns).text, size_text(config->max_size_bytes).text);
}

static const struct {
    const char *subject;
    void (*run)(struct check *);
} checks[] = {
    {"kernel", check_kernel},
    {"BTF", check_btf},
    {"namespaces", check_namespaces},
    {"capabilities", check_capabilities},
    {"system calls", check_system_calls},
    {"sysctls", check_sysctls},
    {"settings", check_settings},
    {"cgroup", check_cgroup},
    {"programs", check_programs},
    {"store", check_state_dir},
    {"socket", check_socket},
    {"group", check_group},
};

int check_host(const struct config *config) {
    struct check check = {.config = config};
    for (size_t i = 0; i < LENGTH(checks); i++) {
        check.subject = checks[i].subject;
        checks[i].run(&check);
    }
    return check.failures ? -ENOTSUP : 0;
}
