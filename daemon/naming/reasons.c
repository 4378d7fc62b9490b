#include "naming/reasons.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/syscall.h>

#include "naming/kernel_stack.h"

/* A function further from the system call than this says little about it. */
#define USER_FRAMES_READ 10

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CALLS(...) ((const int[]){__VA_ARGS__, SYSCALL_NONE})

/* Whose code made a system call. Arguments are evidence only where their meaning is known. */
enum caller {
    CALLER_ANY,
    CALLER_LIBC, /* also a stripped static program, or an unread stack: nothing says otherwise */
    CALLER_NAMELESS, /* other code without a name */
    CALLER_LOCKER,   /* a function that is named for a lock */
    CALLER_OTHER,
};

/* A rule holds if each of the conditions that it has does; a list needs one match. */
struct rule {
    enum reason reason;
    char state;
    uint8_t flag; /* one or more of enum wait_flag */
    bool kernel_thread;
    enum caller caller;
    enum lock_word word; /* no condition, but a result */
    const int *syscalls;
    const char *const *kernel; /* frames, by kernel_name_is() */
    const char *const *user;   /* frames near the leaf, by user_name_has() */
    const char *const *files;  /* starts of the name of the innermost file that is not glibc */
};

#define FUTEX CALLS(SYS_futex, SYS_futex_waitv)
#define POLL                                                                              \
    CALLS(SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait, \
          SYS_epoll_pwait2, SYS_io_uring_enter, SYS_io_getevents, SYS_io_pgetevents)

/* The first rule that holds gives the reason. */
static const struct rule rules[] = {
    {REASON_STOPPED, .state = 'T'},
    {REASON_STOPPED, .kernel = LIST("do_freezer_trap", "__refrigerator", "do_signal_stop")},

    /* Reclaim and page faults come first, whatever function they then sleep in. */
    {REASON_IDLE, .kernel = LIST("kswapd_try_to_sleep")},
    {REASON_MEMORY,
     .kernel = LIST("try_to_free_pages", "try_to_free_mem_cgroup_pages", "reclaim_throttle",
                    "mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high",
                    "try_to_compact_pages", "balance_pgdat", "mem_cgroup_oom*", "out_of_memory",
                    "__alloc_pages_slowpath")},
    {REASON_FAULT, .kernel = LIST("asm_exc_page_fault", "exc_page_fault", "handle_mm_fault")},

    /* Storage, some of whose waits do not count as iowait. An interruptible iowait is no evidence:
     * io_uring claims it for any request in flight, and graphics drivers for the GPU. */
    {REASON_DISK, .flag = WAIT_IO, .state = 'D'},
    {REASON_DISK,
     .kernel =
         LIST("jbd2_log_wait_commit", "wait_transaction_locked", "jbd2_journal_commit_transaction",
              "balance_dirty_pages*", "wb_wait_for_completion", "submit_bio_wait", "xlog_wait*",
              "xfs_log_force*", "xfs_buf_iowait", "btrfs_commit_transaction", "request_wait_answer",
              "fuse_simple_request", "__fuse_simple_request", "rpc_wait_bit_killable")},
    {REASON_DISK, .syscalls = CALLS(SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs,
                                    SYS_sync_file_range, SYS_msync)},

    /* Drivers wait for work on semaphores, and do so interruptibly. */
    {REASON_IDLE, .kernel = LIST("down_interruptible", "__down_interruptible"),
     .kernel_thread = true},
    {REASON_CONDITION, .kernel = LIST("down_interruptible", "__down_interruptible")},

    /* Locks of the kernel's own, and those that it keeps for programs. */
    {REASON_LOCK,
     .kernel = LIST("__mutex_lock*", "mutex_lock*", "rwsem_down_*", "down_read*", "down_write*",
                    "__down*", "rt_mutex_*", "__rt_mutex_*", "percpu_rwsem_wait", "__lock_sock",
                    "futex_lock_pi", "locks_lock_inode_wait", "fcntl_setlk")},
    {REASON_LOCK, .syscalls = CALLS(SYS_flock, SYS_fcntl)},
    {REASON_MEMORY, .flag = WAIT_MEMSTALL},

    /* A listener has nothing to do until a client comes, like a thread in poll(). */
    {REASON_POLL, .syscalls = CALLS(SYS_accept, SYS_accept4)},
    {REASON_PIPE, .kernel = LIST("pipe_read", "pipe_write", "anon_pipe_read", "anon_pipe_write",
                                 "fifo_pipe_*", "pipe_wait*", "fifo_open", "ipipe_prep",
                                 "opipe_prep", "do_msgrcv", "do_msgsnd", "do_mq_timed*")},
    {REASON_NETWORK,
     .kernel =
         LIST("sock_recvmsg", "sock_sendmsg", "sock_read_iter", "sock_write_iter", "sk_wait_data",
              "sk_stream_wait_*", "unix_stream_*", "unix_wait_for_peer",
              "__skb_wait_for_more_packets", "sock_alloc_send_pskb", "__inet_stream_connect")},
    {REASON_NETWORK, .syscalls = CALLS(SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
                                       SYS_sendto, SYS_sendmsg, SYS_sendmmsg)},
    {REASON_CHILD, .syscalls = CALLS(SYS_wait4, SYS_waitid, SYS_vfork)},
    {REASON_CHILD, .kernel = LIST("wait_for_vfork_done", "kernel_clone")},

    /* Waits for an event that go through a lock's functions, or have a lock's arguments. */
    {REASON_CONDITION, .syscalls = FUTEX,
     .user = LIST("pthread_barrier_wait", "Notification::WaitFor", "Mutex::LockWhen",
                  "Mutex::ReaderLockWhen", "Mutex::Await")},

    /* Locks that sleep in a futex, a semaphore or a poll, known by the function that takes them. */
    {REASON_LOCK, .word = WORD_OF_WAITER,
     .user = LIST("RawMutex::lock_slow", "RawRwLock::lock_",
                  "RawRwLock::wait_for_readers",                       /* parking_lot */
                  "Mutex::LockSlow$",                                  /* Abseil */
                  "runtime.lock2",                                     /* Go's runtime */
                  "ProcSleep", "LWLockAcquire", "ProcWaitForSignal")}, /* postgres */
    /* Java's, also in a VM that has only a perf map or symbols. */
    {REASON_LOCK, .word = WORD_OF_WAITER,
     .user = LIST("ObjectMonitor::enter", "ObjectMonitor::EnterI", "ReentrantLock.lock",
                  "ReentrantLock$Sync.lock", "ReadLock.lock", "WriteLock.lock")},
    {REASON_LOCK, .word = WORD_IN_RWLOCK, .user = LIST("pthread_rwlock_")},
    {REASON_LOCK, .user = LIST("pthread_mutex_lock", "pthread_mutex_timedlock",
                               "pthread_mutex_clocklock", "pthread_mutex_cond_lock",
                               "lll_lock_wait", "mtx_lock", "cxa_guard_acquire",      /* C, C++ */
                               "lock_contended", "read_contended", "write_contended", /* Rust */
                               "g_mutex_lock", "g_bit_lock", "g_pointer_bit_lock",    /* GLib */
                               "ngx_shmtx_lock")},
    /* CPython's only condition variables are those of its global lock. */
    {REASON_LOCK, .word = WORD_OF_WAITER, .user = LIST("pthread_cond_"),
     .files = LIST("python3", "libpython3")},
    {REASON_SLEEP, .user = LIST("pg_sleep")},
    /* A poll for the answer to a request is not an idle one. */
    {REASON_NETWORK, .syscalls = POLL,
     .user = LIST("PQgetResult", "secure_write", "SyncRepWaitForLSN", "getaddrinfo",
                  "gethostbyname", "curl_easy_perform", "mysql_real_")},
    /* PHP reads, writes and connects a blocking socket by polling it first. */
    {REASON_NETWORK, .syscalls = POLL,
     .user = LIST("_php_stream_read", "_php_stream_fill_read_buffer", "_php_stream_write",
                  "php_network_connect_socket", "php_stream_xport_crypto_enable")},
    {REASON_CHILD, .syscalls = FUTEX,
     .user = LIST("pthread_join", "pthread_clockjoin", "pthread_timedjoin")},

    /* Without such a name, go by the futex's arguments, if the caller's use of them is known. The
       mutex rule is first because a condition wait takes its mutex again when it wakes. */
    {REASON_LOCK, .flag = WAIT_MUTEX, .caller = CALLER_LIBC},
    {REASON_CONDITION, .word = WORD_OF_WAITER, .syscalls = FUTEX,
     .user = LIST("pthread_cond_", "g_cond_wait", "Condvar", "condvar")},
    {REASON_CHILD, .flag = WAIT_JOIN, .caller = CALLER_LIBC},
    {REASON_LOCK, .flag = WAIT_LOCK_LIKE | WAIT_RUST_LOCK, .caller = CALLER_LIBC},
    {REASON_LOCK, .flag = WAIT_MUTEX, .caller = CALLER_NAMELESS, .files = LIST("libglib-2")},
    {REASON_LOCK, .flag = WAIT_RUST_LOCK, .caller = CALLER_NAMELESS},
    {REASON_LOCK, .flag = WAIT_MUTEX | WAIT_LOCK_LIKE | WAIT_RUST_LOCK, .caller = CALLER_LOCKER},
    {REASON_CONDITION, .kernel = LIST("futex_wait*", "__futex_wait")},

    {REASON_SLEEP, .kernel = LIST("do_nanosleep", "hrtimer_nanosleep*", "timerfd_read*")},
    {REASON_SLEEP, .syscalls = CALLS(SYS_nanosleep, SYS_clock_nanosleep, SYS_pause,
                                     SYS_rt_sigsuspend, SYS_rt_sigtimedwait)},
    {REASON_POLL, .syscalls = POLL},
    {REASON_POLL, .kernel = LIST("do_sys_poll", "do_select", "ep_poll", "eventfd_read",
                                 "signalfd_read*", "inotify_read", "fanotify_read", "devkmsg_read",
                                 "do_syslog", "fuse_dev_do_read")},
    {REASON_CONDITION, .syscalls = CALLS(SYS_futex, SYS_futex_waitv, SYS_semop, SYS_semtimedop)},

    {REASON_IDLE, .state = 'I'},
    {REASON_IDLE, .state = 'S', .kernel_thread = true},
    {REASON_IDLE, .state = 'S',
     .kernel =
         LIST("n_tty_read", "io_wq_worker", "io_sq_thread", "vhost_task_fn", "kvm_vcpu_block")},
};

/* A set of rules is a bit mask. This bit keeps it from being zero, which a table cannot hold. */
#define RULES_KNOWN (1ULL << 63)
_Static_assert(LENGTH(rules) < 63, "a set of rules is one word");

enum evidence {
    EVIDENCE_KERNEL_NAME,
    EVIDENCE_USER_NAME,
    EVIDENCE_FILE,
};

/* Whether a part of the name is `pattern`, which may end in '$'. Rust's v0 names close a type with
 * '>', as in <parking_lot::raw_mutex::RawMutex>::lock_slow, and that is passed over. */
static bool user_name_has(const char *name, const char *pattern) {
    for (; (name = strchr(name, *pattern)); name++) {
        const char *at = name, *wanted = pattern;
        for (; *wanted && *at == *wanted; wanted++)
            at += 1 + strspn(at + 1, ">");
        if (!*wanted || (!*at && strcmp(wanted, "$") == 0))
            return true;
    }
    return false;
}

static bool rule_matches(const struct rule *rule, enum evidence evidence, const char *text) {
    const char *const *lists[] = {rule->kernel, rule->user, rule->files};
    for (const char *const *at = lists[evidence]; at && *at; at++)
        if (evidence == EVIDENCE_KERNEL_NAME ? kernel_name_is(text, *at)
            : evidence == EVIDENCE_USER_NAME ? user_name_has(text, *at)
                                             : strncmp(basename(text), *at, strlen(*at)) == 0)
            return true;
    return false;
}

static uint64_t rules_matching(struct table *cache, const struct profile *profile,
                               enum evidence evidence, uint32_t string) {
    struct table_entry *entry = table_insert(cache, (uint64_t)evidence << 32 | string);
    if (!entry->number) {
        entry->number = RULES_KNOWN;
        for (size_t i = 0; i < LENGTH(rules); i++)
            if (rule_matches(&rules[i], evidence, profile_string(profile, string)))
                entry->number |= 1ULL << i;
    }
    return entry->number;
}

static const char *frame_file(const struct profile *profile, const struct frame *frame) {
    return basename(profile_string(profile, profile->modules.items[frame->module].path));
}

static bool file_is_glibc(const char *file) {
    return fnmatch("libc[.-]*", file, 0) == 0 || fnmatch("libpthread[.-]*", file, 0) == 0;
}

static bool name_is_of_lock(const char *name) {
    for (const char *at = name; (at = strcasestr(at, "lock")); at++)
        if (at == name || *at == 'L' || !strchr("bBcC", at[-1]))
            return true;
    return strcasestr(name, "mutex");
}

static enum caller caller_of(const struct profile *profile, uint32_t stack) {
    const struct stack *nodes = profile->stacks.items;
    const struct frame *frames = profile->frames.items;
    stack = profile_user_stack(profile, stack);
    const struct frame *frame = &frames[nodes[stack].frame];
    const char *file = frame_file(profile, frame);
    if (strcmp(profile_string(profile, frame->name), "syscall") == 0)
        stack = nodes[stack].parent;
    else if (!stack || frame->kind == FRAME_MARKER || file_is_glibc(file) ||
             (frame->nameless && !strstr(file, ".so")))
        return CALLER_LIBC;

    /* A lock's function often leaves the call to a helper. */
    const struct frame *caller = &frames[nodes[stack].frame];
    const struct frame *next = &frames[nodes[nodes[stack].parent].frame];
    if (caller->nameless)
        return CALLER_NAMELESS;
    bool helper = strcasestr(profile_string(profile, caller->name), "futex") && !next->nameless;
    bool locker = name_is_of_lock(profile_string(profile, caller->name)) ||
                  (helper && name_is_of_lock(profile_string(profile, next->name)));
    return locker ? CALLER_LOCKER : CALLER_OTHER;
}

/* No rule has both kernel and user frames, so one set serves for the two. */
struct matching {
    uint64_t by_name, by_file;
};

static struct matching rules_matching_stack(struct table *cache, const struct profile *profile,
                                            uint32_t stack) {
    struct matching matching = {0};
    for (int user_frames = 0; stack && user_frames < USER_FRAMES_READ;
         stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        bool kernel = frame->kind == FRAME_KERNEL;
        matching.by_name |= rules_matching(
            cache, profile, kernel ? EVIDENCE_KERNEL_NAME : EVIDENCE_USER_NAME, frame->name);
        if (kernel)
            continue;
        user_frames++;
        uint32_t path = profile->modules.items[frame->module].path;
        if (!matching.by_file && !file_is_glibc(frame_file(profile, frame)))
            matching.by_file = rules_matching(cache, profile, EVIDENCE_FILE, path);
    }
    return matching;
}

static bool syscall_is_any(int number, const int *syscalls) {
    for (; *syscalls != SYSCALL_NONE; syscalls++)
        if (*syscalls == number)
            return true;
    return false;
}

struct verdict wait_verdict(struct table *cache, const struct profile *profile, uint32_t stack,
                            const struct wait_detail *wait, bool kernel_thread) {
    struct matching matching = rules_matching_stack(cache, profile, stack);
    for (size_t i = 0; i < LENGTH(rules); i++) {
        const struct rule *rule = &rules[i];
        if ((!(rule->kernel || rule->user) || matching.by_name >> i & 1) &&
            (!rule->files || matching.by_file >> i & 1) &&
            (!rule->state || rule->state == wait->state) &&
            (!rule->flag || rule->flag & wait->flags) && (!rule->kernel_thread || kernel_thread) &&
            (!rule->syscalls || syscall_is_any(wait->syscall, rule->syscalls)) &&
            (!rule->caller || rule->caller == caller_of(profile, stack)))
            return (struct verdict){rule->reason, rule->word};
    }
    return (struct verdict){.reason = REASON_OTHER};
}
