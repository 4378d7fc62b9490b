/* Whether this host, with these settings, can record. Every finding comes with its remedy. */
#pragma once

#include "config.h"

/* With --check, prints a line on stdout for each test; otherwise logs only the warnings and
 * failures. Negative if a test failed, and the daemon must not start. */
int check_host(const struct config *config);

struct kernel_version {
    unsigned major, minor, patch;
};

/* The upstream version, from `uname -r` and `uname -v`: Debian's is only in the second. */
struct kernel_version kernel_version_parse(const char *release, const char *build);

/* NULL if that version is safe to record on, else why not, in words that can follow its name. */
const char *kernel_version_problem(struct kernel_version version);

/* Whether a probed function returns through a system call that a seccomp filter can refuse, which
 * kills the process. */
bool kernel_version_filters_returns(struct kernel_version version);

/* Whether a raw tracepoint's program can be preempted. The kernel then skips it for every other
 * task on that CPU, until the first runs again. A perf event's program runs to its end. */
bool kernel_version_preempts_tracepoints(struct kernel_version version);
