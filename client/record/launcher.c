#include "client/record/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/units.h"
#include "index/job.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* It runs nothing if its parent dies first. */
static void run_child(const struct launcher *launcher, int parent_fd, char *const *command) {
    char go;
    if (read(parent_fd, &go, 1) == 1) {
        signal(SIGCHLD, launcher->ignores_children ? SIG_IGN : SIG_DFL);
        sigprocmask(SIG_SETMASK, &launcher->mask, NULL);
        execvp(*command, command);
        int error = errno;
        send(parent_fd, &error, sizeof(error), MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_FOUND);
}

int launcher_start(struct launcher *launcher, char *const *command,
                   void (*forked)(void *context, pid_t pid)) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return log_errno(-errno, "cannot start %s", *command);
    AUTO_CLOSE int ours = sockets[0], theirs = sockets[1];
    pid_t pid = fork();
    if (pid < 0)
        return log_errno(-errno, "cannot start %s", *command);
    fd_cleanup(pid ? &theirs : &ours);
    if (!pid)
        run_child(launcher, theirs, command);

    launcher->pid = pid;
    long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    if (launcher->traces && ptrace(PTRACE_SEIZE, pid, 0, options) < 0)
        log_line(LOG_WARNING, -errno, "cannot trace the command, so its first stacks may be short");
    forked(launcher->context, pid);
    launcher->began_ns = clock_ns(CLOCK_MONOTONIC);
    send(ours, "", 1, MSG_NOSIGNAL);
    launcher->exec_fd = MOVE_FD(ours);
    launcher->name = *command;
    return 0;
}

static void note_end(struct launcher *launcher, int wait_status) {
    launcher->has_ended = true;
    launcher->ended_ns = clock_ns(CLOCK_MONOTONIC);
    launcher->status =
        WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_SIGNALLED + WTERMSIG(wait_status);
    int error;
    if (recv(launcher->exec_fd, &error, sizeof(error), MSG_DONTWAIT) == sizeof(error)) {
        log_errno(-error, "cannot run %s", launcher->name);
        launcher->status = error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        launcher->never_ran = true;
    }
    fd_cleanup(&launcher->exec_fd);
}

/* The kernel sends SIGCHLD in this way only for our BPF program, when a library has been mapped. */
static bool is_from_kernel(pid_t pid) {
    siginfo_t info;
    return ptrace(PTRACE_GETSIGINFO, pid, 0, &info) == 0 && info.si_code == SI_KERNEL;
}

static void resume(const struct launcher *launcher, pid_t pid, long signal) {
    ptrace(launcher->traces ? PTRACE_CONT : PTRACE_DETACH, pid, 0, signal);
}

/* A debugger could not trace its children if we did. */
static bool runs_a_tracer(struct launcher *launcher, pid_t pid) {
    enum {
        PLAIN = 1,
        TRACER
    };
    AUTO_FREE char *path = xasprintf("/proc/%d/exe", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return false;
    struct table_entry *known = table_insert(&launcher->programs, file.st_ino ^ file.st_dev << 40);
    struct job job = {(const char *[]){"imports", "ptrace", NULL}, fd, -1, .output_fd = -1};
    known->number = known->number ?: job_run(&job) == 0 ? TRACER : PLAIN;
    return known->number == TRACER;
}

static void hold(struct launcher *launcher, pid_t pid) {
    if (!launcher->traces) {
        resume(launcher, pid, 0);
        return;
    }
    table_insert(&launcher->held, pid)->number = clock_ns(CLOCK_MONOTONIC);
    launcher->hold(launcher->context, pid);
}

static void note_stop(struct launcher *launcher, pid_t pid, int event, int signal) {
    launcher->stops++;
    bool is_new = event == PTRACE_EVENT_STOP && signal == SIGTRAP;
    if (event == PTRACE_EVENT_EXEC || (is_new && launcher->holds_forks) ||
        (signal == SIGCHLD && is_from_kernel(pid))) {
        hold(launcher, pid);
    } else if (signal == SIGTRAP && event) {
        resume(launcher, pid, 0);
    } else if (signal == SIGCHLD) {
        resume(launcher, pid, signal);
    } else {
        /* One that is in a group's stop stays in that. */
        ptrace(PTRACE_DETACH, pid, 0, (long)(event ? 0 : signal));
    }
}

void launcher_note(struct launcher *launcher, pid_t pid, int wait_status) {
    if (WIFSTOPPED(wait_status)) {
        note_stop(launcher, pid, wait_status >> 16, WSTOPSIG(wait_status));
        return;
    }
    table_remove(&launcher->held, pid);
    if (pid == launcher->pid)
        note_end(launcher, wait_status);
}

static void resume_held(struct launcher *launcher, const struct table_entry *entry) {
    pid_t pid = (pid_t)entry->key;
    bool lets_go = !launcher->traces || runs_a_tracer(launcher, pid);
    *(pid == launcher->pid ? &launcher->began_ns : &launcher->children_held_ns) +=
        clock_ns(CLOCK_MONOTONIC) - (int64_t)entry->number;
    ptrace(lets_go ? PTRACE_DETACH : PTRACE_CONT, pid, 0, 0);
}

int64_t launcher_elapsed_ns(const struct launcher *launcher) {
    int64_t held_since_ns = (int64_t)table_number(&launcher->held, launcher->pid);
    return (launcher->ended_ns ?: held_since_ns ?: clock_ns(CLOCK_MONOTONIC)) - launcher->began_ns;
}

void launcher_release(struct launcher *launcher, pid_t pid) {
    const struct table_entry *entry = table_find(&launcher->held, pid);
    if (entry)
        resume_held(launcher, entry);
    table_remove(&launcher->held, pid);
}

void launcher_stop_tracing(struct launcher *launcher) {
    launcher->traces = false;
    TABLE_FOREACH(entry, &launcher->held) {
        resume_held(launcher, entry);
    }
    table_clear(&launcher->held);
    table_clear(&launcher->programs);
}
