#include "processes/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/event.h"
#include "processes/quota.h"

/* A child in uninterruptible sleep outlives SIGKILL. This bounds what a dead mount can pile up. */
#define ABANDONED_MAX 256

struct child {
    pid_t pid;
    sd_event_source *exit; /* owns the pidfd; NULL once the child is reaped or abandoned */
    struct timer deadline;
    void (*ended)(void *context, int result);
    void *context;
};

static unsigned abandoned_count;
static unsigned child_count; /* that have not been freed */
/* The CPU that the event loop was on when the first of those children began. It had time to spare
 * then, so indexers are confined to it and the CPUs after it. */
static int first_cpu;

static void close_others(const int *kept_fds, size_t kept_count) {
    for (int first = STDERR_FILENO + 1;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < kept_count; i++)
            if (kept_fds[i] >= first)
                next_kept = MIN(next_kept, kept_fds[i]);
        if (next_kept > first)
            close_range(first, next_kept - 1, 0);
        if (next_kept == INT_MAX)
            return;
        first = next_kept + 1;
    }
}

static int child_main(const struct child_options *options, pid_t parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return -ESRCH;
    /* The reader of the log's pipe waits until every writer has closed it, so a child that may get
     * stuck must not hold it. */
    int null_fd = open("/dev/null", O_RDWR);
    int last_fd = getenv("LOOKBACK_DEBUG") ? STDOUT_FILENO : STDERR_FILENO;
    for (int fd = 0; fd <= last_fd; fd++)
        dup2(null_fd, fd);
    close_others(options->kept_fds, options->kept_count);
    return options->run(options->context);
}

static void child_abandon(struct child *child) {
    if (!child->exit)
        return;
    kill(child->pid, SIGKILL);
    abandoned_count++;
    /* The event loop keeps the source, to reap the child if it ever dies. */
    sd_event_source_set_userdata(child->exit, NULL);
    sd_event_source_set_floating(child->exit, true);
    child->exit = sd_event_source_unref(child->exit);
}

static int on_child_exit(sd_event_source *source, int pidfd, UNUSED uint32_t events,
                         void *userdata) {
    siginfo_t info = {0};
    if (waitid(P_PIDFD, pidfd, &info, WEXITED | WNOHANG) == 0 && info.si_pid == 0)
        return 0;

    struct child *child = userdata;
    if (!child) {
        abandoned_count--;
        sd_event_source_set_floating(source, false);
        return 0;
    }
    child->exit = sd_event_source_disable_unref(child->exit);
    timer_remove(&child->deadline);
    child->ended(child->context, info.si_code == CLD_EXITED ? -info.si_status : -EOWNERDEAD);
    return 0;
}

static void on_deadline(void *context) {
    struct child *child = context;
    child_abandon(child);
    child->ended(child->context, -ETIME);
}

static int child_watch(struct child *child, sd_event *event, int64_t deadline_ns) {
    int error = event_watch_exit(event, &child->exit, child->pid, on_child_exit, child);
    if (error < 0) {
        kill(child->pid, SIGKILL);
        return error;
    }

    /* A lower priority than the exit's: if the daemon was held up past the deadline, a child that
     * finished meanwhile still counts. */
    error = timer_add(&child->deadline, event, deadline_ns / 8, SD_EVENT_PRIORITY_NORMAL + 1,
                      on_deadline, child);
    if (error >= 0)
        timer_arm(&child->deadline, clock_ns(CLOCK_MONOTONIC) + deadline_ns);
    return error;
}

int child_start(sd_event *event, const struct child_options *options, struct child **ret) {
    if (abandoned_count >= ABANDONED_MAX)
        return -EAGAIN;

    if (!child_count)
        first_cpu = sched_getcpu();
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        int result = child_main(options, parent);
        _exit(result < 0 ? MIN(-result, UINT8_MAX) : 0);
    }

    AUTO(child) *child = NEW(struct child);
    *child = (struct child){.pid = pid, .ended = options->ended, .context = options->context};
    child_count++;
    int error = child_watch(child, event, options->deadline_ns);
    if (error < 0)
        return error;
    *ret = MOVE(child);
    return 0;
}

void child_free(struct child *child) {
    if (!child)
        return;
    child_abandon(child);
    timer_remove(&child->deadline);
    free(child);
    child_count--;
}

void child_limit_cpus(void) {
    quota_confine(first_cpu);
}

pid_t child_pid(const struct child *child) {
    return child->pid;
}

bool child_is_running(pid_t pid) {
    siginfo_t info = {0};
    return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}
