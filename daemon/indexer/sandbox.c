#include "indexer/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "index/job.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define UNDER_ASAN
#endif

static int limits_set(const struct sandbox_limits *limits) {
    const struct {
        int resource;
        rlim_t value;
    } caps[] = {
#ifndef UNDER_ASAN
        /* Unlike RLIMIT_AS, this leaves out the files that are mapped to be read. */
        {RLIMIT_DATA, limits->memory_bytes},
#endif
        {RLIMIT_CPU, limits->cpu_seconds},
        {RLIMIT_FSIZE, INDEX_BYTES_MAX},
        {RLIMIT_CORE, 0},
    };
    for (size_t i = 0; i < LENGTH(caps); i++) {
        struct rlimit limit;
        if (getrlimit(caps[i].resource, &limit) < 0)
            return -errno;
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, caps[i].value);
        if (setrlimit(caps[i].resource, &limit) < 0)
            return -errno;
    }

    /* If the service runs short of memory, the OOM killer should choose us. */
    AUTO_CLOSE int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score_fd >= 0)
        dprintf(score_fd, "1000");
    return 0;
}

static int capabilities_drop(void) {
    cap_t none = cap_init();
    int error = !none || cap_set_proc(none) < 0 ? -errno : 0;
    cap_free(none);
    return error;
}

static int filter_load(void) {
    static const int allowed[] = {
        SCMP_SYS(read),        SCMP_SYS(pread64), SCMP_SYS(write),      SCMP_SYS(lseek),
        SCMP_SYS(close),       SCMP_SYS(fstat),   SCMP_SYS(recvmsg),    SCMP_SYS(brk),
        SCMP_SYS(munmap),      SCMP_SYS(mremap),  SCMP_SYS(exit_group),
#ifdef UNDER_ASAN /* which asks for it before each call that does not return */
        SCMP_SYS(sigaltstack),
#endif
    };
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } restricted[] = {
        /* Shared anonymous memory would escape RLIMIT_DATA. */
        {SCMP_SYS(mmap), SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_TYPE | MAP_GROWSDOWN, MAP_PRIVATE)},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0)},
        /* The locks and pthread_once() of a thread-safe elfutils: glibc aborts if these fail. A
         * shared futex in a mapped file would reach other processes. */
        {SCMP_SYS(futex), SCMP_A1(SCMP_CMP_EQ, FUTEX_WAKE_PRIVATE, 0)},
        {SCMP_SYS(futex), SCMP_A1(SCMP_CMP_EQ, FUTEX_WAIT_PRIVATE, 0)},
        {SCMP_SYS(futex), SCMP_A1(SCMP_CMP_MASKED_EQ, (uint32_t)FUTEX_CMD_MASK | FUTEX_PRIVATE_FLAG,
                                  FUTEX_WAIT_BITSET_PRIVATE)},
        /* glibc's fstat(). */
        {SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)},
    };

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int error = filter ? 0 : -ENOMEM;
    for (size_t i = 0; i < LENGTH(allowed) && !error; i++)
        error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    for (size_t i = 0; i < LENGTH(restricted) && !error; i++)
        error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, restricted[i].call, 1,
                                 restricted[i].condition);
    if (!error)
        error = seccomp_load(filter); /* sets no_new_privs too */
    seccomp_release(filter);
    return error;
}

int sandbox_enter(const struct sandbox_limits *limits) {
    int error = limits_set(limits) ?: capabilities_drop();
    if (error)
        return error;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return -errno;
    return filter_load();
}
