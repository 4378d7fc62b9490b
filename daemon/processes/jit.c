#include "processes/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/units.h"
#include "index/paths.h"

/* A file's times come from a coarse clock, and some file systems keep whole seconds. */
#define FILE_TIME_SLACK_NS NS_PER_S

static int tmp_open_in(const char *root) {
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int fd = root_fd < 0 ? -1 : (int)syscall(SYS_openat2, root_fd, "tmp", &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

int jit_open_tmp(const struct jit_process *process, bool *ret_private) {
    AUTO_FREE char *root = xasprintf("/proc/%d/root", process->pid);
    int fd = tmp_open_in(root);
    struct stat theirs, ours;
    *ret_private = fd >= 0 && fstat(fd, &theirs) == 0 && stat("/tmp", &ours) == 0 &&
                   (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
    return fd < 0 && process->pid == process->namespace_pid ? tmp_open_in("/") : fd;
}

int jit_open_map(const struct jit_process *process, int tmp_fd, struct jit_stamp *ret_stamp) {
    AUTO_FREE char *name = xasprintf("perf-%d.map", process->namespace_pid);
    AUTO_CLOSE int path_fd = openat(tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = path_reopen(path_fd, process->uid);
    struct stat status;
    /* With more than one link, this could be a hard link to any file of root's. */
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_nlink > 1)
        return -ENOENT;
    int64_t seconds = MAX(MIN(status.st_mtim.tv_sec, INT64_MAX / NS_PER_S - 1), 0);
    int64_t modified_ns = seconds * NS_PER_S + status.st_mtim.tv_nsec;
    if (modified_ns < process->started_ns - FILE_TIME_SLACK_NS)
        return -ENOENT;
    *ret_stamp = (struct jit_stamp){status.st_ino, status.st_size, modified_ns};
    return MOVE_FD(fd);
}

int jit_read_map(int map_fd, const struct perf_map *previous) {
    AUTO_CLOSE int previous_fd = memfd_create("previous", MFD_CLOEXEC);
    int error = io_write_all(previous_fd, previous->bytes, previous->size);
    if (error)
        return error;
    AUTO_CLOSE int output_fd = memfd_create("perf-map", MFD_CLOEXEC);
    if (output_fd < 0)
        return -errno;
    return job_run(&(struct job){
               .arguments = (const char *const[]){"perf-map", NULL},
               .file_fd = map_fd,
               .request_fd = previous_fd,
               .output_fd = output_fd,
           })
               ?: MOVE_FD(output_fd);
}
