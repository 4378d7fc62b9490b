#include "client/record/targets.h"

#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

static struct word_list problem;

#define PROBLEM(...) (snprintf(problem.text, sizeof(problem.text), __VA_ARGS__), problem.text)

const char *record_parse_pids(const char *text, void *target) {
    struct record_request *request = target;
    AUTO_FREE char *copy = xstrdup(text);
    /* Also as pgrep and pidof print them. */
    char *rest, *word = strtok_r(copy, ", \n", &rest);
    do {
        uint64_t pid;
        if (!word || number_parse(word, &pid) || !pid || pid > INT32_MAX)
            return "not a list of numbers such as 1200,1201";
        if (request->pid_count == RECORD_PIDS_MAX)
            return PROBLEM("over %d processes; record their unit with -u", RECORD_PIDS_MAX);
        AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
        if (fd < 0)
            return PROBLEM(errno == ESRCH ? "there is no process %s"
                                          : "%s is a thread: give the pid of its process",
                           word);
        size_t at = 0;
        while (at < request->pid_count && request->pids[at] != (pid_t)pid)
            at++;
        request->pids[at] = (pid_t)pid;
        request->pid_count += at == request->pid_count;
    } while ((word = strtok_r(NULL, ", \n", &rest)));
    return NULL;
}

const char *record_parse_cpus(const char *text, void *target) {
    struct record_request *request = target;
    uint64_t count = MIN(sysconf(_SC_NPROCESSORS_CONF), RECORD_CPUS_MAX);
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy; rest;) {
        char *to = strsep(&rest, ","), *from = strsep(&to, "-");
        uint64_t first, last;
        if (number_parse(from, &first) || number_parse(to ?: from, &last) || last < first)
            return "not a list of CPUs such as 0,2-3";
        if (last >= count)
            return PROBLEM("this host's last CPU is %u", (unsigned)count - 1);
        while (first <= last)
            CPU_SET_S(first++, sizeof(request->cpus), request->cpus);
    }
    return NULL;
}

/* For the caller to free; NULL if it is not mounted. */
static char *cgroup_mount(void) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *found = NULL;
    for (const struct mntent *mount; mounts && !found && (mount = getmntent(mounts));)
        found = strcmp(mount->mnt_type, "cgroup2") == 0 ? xstrdup(mount->mnt_dir) : NULL;
    if (mounts)
        endmntent(mounts);
    return found;
}

static bool take_cgroup(const char *path, struct record_request *request) {
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC &&
           realpath(path, request->cgroup);
}

const char *record_parse_cgroup(const char *text, void *request) {
    AUTO_FREE char *mount = cgroup_mount();
    AUTO_FREE char *below = xasprintf("%s/%s", mount ?: "", text);
    return take_cgroup(text, request) || take_cgroup(below, request)
               ? NULL
               : "not a directory of cgroup v2";
}

/* The host's own unit is nearer the root than one of that name in a container or a user's session.
 */
const char *record_parse_unit(const char *text, void *target) {
    struct record_request *request = target;
    AUTO_FREE char *mount = cgroup_mount();
    if (!mount)
        return "cgroup v2 is not mounted; give the unit's processes with -p";
    AUTO_FREE char *service = xasprintf("%s.service", text);
    FTS *tree = fts_open((char *[]){mount, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    int level = INT_MAX, matches = 0;
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D || entry->fts_level > level ||
            (strcmp(entry->fts_name, text) != 0 && strcmp(entry->fts_name, service) != 0))
            continue;
        matches = entry->fts_level == level ? matches + 1 : 1;
        level = entry->fts_level;
        take_cgroup(entry->fts_path, request);
    }
    if (tree)
        fts_close(tree);
    if (matches > 1)
        return "several units have that name: choose one with --cgroup";
    return matches ? NULL : "no such unit is running";
}

void record_mention_left_out(const struct record_request *request, bool has_uprobes) {
    for (const pid_t *pid = request->pids; pid < request->pids + request->pid_count; pid++) {
        AUTO_FREE char *children = xasprintf("/proc/%d/task/%d/children", *pid, *pid);
        if (request->pid_count == 1 && io_read_number(children, 0))
            log_info(
                "the children that process %d already has are left out; -u takes in a whole unit",
                *pid);
        /* The kernel knows the process of a uprobe by the memory of that thread. */
        AUTO_FREE char *sizes = xasprintf("/proc/%d/statm", *pid);
        if (has_uprobes && !io_read_number(sizes, 1))
            log_warning(
                "the main thread of process %d runs no program, so only -a can probe its functions",
                *pid);
    }
}
