/* Runs the command of a recording, and holds each of its processes at the moments when it has new
 * code, until the private daemon is ready for that.
 *
 * It does so as the tracer of their main threads, because the kernel then lets them go however we
 * die. A process that gets a signal is let go for good, so that it is not slowed by the next. So
 * is a debugger, and one that starts a tracer for itself. */
#pragma once

#include <signal.h>

#include "base/table.h"

#define EXIT_SIGNALLED 128 /* plus the signal's number */

/* Set the members up to `context`, and leave the rest zero. */
struct launcher {
    sigset_t mask; /* these two are what the command is to inherit */
    bool ignores_children;
    bool traces;
    bool holds_forks; /* and not only new code */
    void (*hold)(void *context, pid_t pid);
    void *context;

    pid_t pid;
    const char *name;
    int exec_fd; /* on which the child tells why its exec failed */
    bool has_ended, never_ran;
    int status;                 /* as a shell has it */
    int64_t began_ns, ended_ns; /* the first is moved on by the time for which it was held */
    int64_t children_held_ns;
    uint64_t stops;        /* each of which was a context switch */
    struct table programs; /* by file: whether it uses ptrace itself */
    struct table held;     /* pid → since when */
};

/* Fork the command, call `forked`, and let it exec. Returns 0, or a logged error. */
int launcher_start(struct launcher *launcher, char *const *command,
                   void (*forked)(void *context, pid_t pid));

/* For what waitpid() says of a child or a tracee. */
void launcher_note(struct launcher *launcher, pid_t pid, int wait_status);

/* For how long the command has run, without the time for which its own process was held. */
int64_t launcher_elapsed_ns(const struct launcher *launcher);

void launcher_release(struct launcher *launcher, pid_t pid);
/* Release those that are held, and let each process go at its next stop. */
void launcher_stop_tracing(struct launcher *launcher);
