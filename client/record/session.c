#include "client/record/session.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/units.h"
#include "client/query/query.h"
#include "client/record/counters.h"
#include "client/record/launcher.h"
#include "client/record/targets.h"
#include "format/recorded.h"
#include "format/recorded_folder.h"
#include "index/job.h"

#define SUSPEND_MS 50

enum phase {
    PHASE_STARTING,
    PHASE_RECORDING,
    PHASE_STOPPING,
    PHASE_STORED,
};

/* What is polled; the descriptors of -p's processes follow. */
enum {
    POLL_SIGNALS,
    POLL_DAEMON,
    POLL_PROCESSES,
};

struct session {
    struct session_options options;
    enum phase phase;
    VECTOR(struct pollfd) polled;
    VECTOR(struct record_order) orders; /* not yet sent */
    pid_t daemon;                       /* 0 once it has exited */
    int error;
    size_t living; /* of -p's processes */
    int64_t began_ns;
    struct launcher launcher;
    bool ends_command;  /* since the duration is over */
    bool gives_up;      /* at a Ctrl-C while the daemon stops, which it then does alone */
    int left_by_signal; /* after which we do not wait for the command */
    struct event_counters counters;
    struct record_summary summary;
};

/* The private daemon */

/* In a session of its own, so that only we get the terminal's signals. Returns its socket. */
static int daemon_spawn(const struct record_request *request, pid_t *ret) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return log_errno(-errno, "cannot start " RECORD_PROGRAM);
    AUTO_CLOSE int ours = sockets[0], theirs = sockets[1];
    char path[PATH_MAX];
    helper_find(RECORD_PROGRAM, "daemon/private", path);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, request->lists ? 0 : POSIX_SPAWN_SETSID);
    /* Its messages bear our name. */
    int error = posix_spawn(ret, path, &actions, &attributes,
                            (char *[]){program_invocation_short_name, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error)
        return log_errno(-error, "cannot run %s", path);
    send(ours, request, sizeof(*request), MSG_NOSIGNAL);
    return MOVE_FD(ours);
}

/* It has said why it failed, unless a signal ended it. */
static int daemon_result(int wait_status) {
    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGPIPE)
        return log_refusal(-EOWNERDEAD, RECORD_PROGRAM " was killed by signal %d",
                           WTERMSIG(wait_status));
    int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
    return status == RECORD_EXIT_USAGE ? ERROR_USAGE : status ? -EIO : 0;
}

int session_list(const struct record_request *request) {
    pid_t pid = 0;
    signal(SIGCHLD, SIG_DFL);
    AUTO_CLOSE int fd = daemon_spawn(request, &pid);
    int status;
    return fd < 0 ? fd : waitpid(pid, &status, 0) < 0 ? -errno : daemon_result(status);
}

static void order(struct session *session, int type, pid_t pid) {
    VECTOR_PUSH(&session->orders, (struct record_order){type, pid});
}

/* We must not wait for the daemon, which may be waiting for us to read. */
static void send_orders(struct session *session) {
    struct pollfd *polled = &session->polled.items[POLL_DAEMON];
    while (session->orders.count &&
           (send(polled->fd, session->orders.items, sizeof(struct record_order),
                 MSG_NOSIGNAL | MSG_DONTWAIT) > 0 ||
            errno != EAGAIN))
        VECTOR_REMOVE(&session->orders, 0, 1);
    polled->events = session->orders.count ? POLLIN | POLLOUT : POLLIN;
}

/* The recording */

static int64_t elapsed_ns(const struct session *session) {
    return session->options.request->of_command ? launcher_elapsed_ns(&session->launcher)
                                                : clock_ns(CLOCK_MONOTONIC) - session->began_ns;
}

static void stop(struct session *session) {
    if (session->phase >= PHASE_STOPPING)
        return;
    session->phase = PHASE_STOPPING;
    order(session, ORDER_STOP, 0);
    record_hide_progress();
    struct launcher *launcher = &session->launcher;
    launcher_stop_tracing(launcher);

    struct record_summary *summary = &session->summary;
    event_counters_take(&session->counters, summary->counts);
    summary->elapsed_ns = elapsed_ns(session);
    if (!session->options.request->of_command)
        return;
    summary->held_ns = launcher->children_held_ns;
    uint64_t *switches = &summary->counts[COUNTED_SWITCHES].value;
    if (!record_has_cpus(session->options.request))
        *switches -= MIN(launcher->stops, *switches);
}

static void on_hold(void *context, pid_t pid) {
    order(context, ORDER_HOLD, pid);
}

static void on_forked(void *context, pid_t pid) {
    struct session *session = context;
    const struct record_request *request = session->options.request;
    event_counters_open(&session->counters, request, request->of_command ? pid : 0);
}

static void begin(struct session *session, const struct record_report *report) {
    struct session_options *options = &session->options;
    session->phase = PHASE_RECORDING;
    session->began_ns = clock_ns(CLOCK_MONOTONIC);
    if (options->command) {
        session->launcher.holds_forks = report->has_uprobes;
        session->error = launcher_start(&session->launcher, options->command, on_forked);
        if (session->error)
            stop(session);
        return;
    }
    on_forked(session, 0);
    record_mention_left_out(options->request, report->has_uprobes);
    if (report->has_uprobes && !options->duration_ns) {
        options->duration_ns = UPROBES_DURATION_NS;
        log_info("recording for %s, since each probed call is slow; -d sets another duration",
                 duration_text(options->duration_ns).text);
    } else if (options->duration_ns) {
        log_info("recording for %s", duration_text(options->duration_ns).text);
    } else {
        log_info("recording until Ctrl-C");
    }
}

static bool command_runs(const struct session *session) {
    return session->launcher.pid && !session->launcher.has_ended;
}

static bool is_overdue(const struct session *session) {
    return session->options.duration_ns && elapsed_ns(session) >= session->options.duration_ns;
}

static void on_report(struct session *session) {
    struct pollfd *polled = &session->polled.items[POLL_DAEMON];
    struct record_report report;
    if (recv(polled->fd, &report, sizeof(report), 0) != sizeof(report)) {
        stop(session);
        fd_cleanup(&polled->fd);
    } else if (report.type == REPORT_BEGAN && session->phase == PHASE_STARTING) {
        begin(session, &report);
    } else if (report.type == REPORT_RELEASE) {
        launcher_release(&session->launcher, report.pid);
    } else if (report.type == REPORT_PROGRESS && session->phase == PHASE_RECORDING) {
        record_show_progress(&report, elapsed_ns(session), session->options.duration_ns,
                             session->options.command);
    } else if (report.type == REPORT_ENDED) {
        stop(session);
        session->phase = PHASE_STORED;
        session->summary.report = report;
        /* Only now, or what it frees on its way out would be no leak. */
        if (session->ends_command && command_runs(session)) {
            log_info("the time is up: ending %s with SIGTERM", *session->options.command);
            kill(session->launcher.pid, SIGTERM);
        } else if (command_runs(session) && !session->left_by_signal) {
            log_info("the recording has ended; waiting for %s", *session->options.command);
        }
    }
}

static void reap(struct session *session) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid != session->daemon) {
            launcher_note(&session->launcher, pid, status);
            continue;
        }
        record_hide_progress();
        session->error = session->error ?: daemon_result(status);
        session->daemon = 0;
    }
    if (session->launcher.has_ended)
        stop(session);
}

/* Ctrl-Z has also gone to the command, whose processes cannot act on it until we let them go. */
static void suspend(struct session *session) {
    for (int i = 0; i < SUSPEND_MS && command_runs(session); i++) {
        poll(NULL, 0, 1);
        reap(session);
    }
    sigset_t stop_signal;
    sigemptyset(&stop_signal);
    sigaddset(&stop_signal, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop_signal, NULL);
    sigprocmask(SIG_BLOCK, &stop_signal, NULL);
}

/* Ctrl-C is meant for the command too, and we wait for that once. Any other signal is only ours. */
static void on_signal(struct session *session) {
    struct signalfd_siginfo info;
    if (read(session->polled.items[POLL_SIGNALS].fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGTSTP) {
        (info.ssi_signo == SIGCHLD ? reap : suspend)(session);
        return;
    }
    session->gives_up =
        info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL && session->phase == PHASE_STOPPING;
    if (info.ssi_signo != SIGINT || session->phase != PHASE_RECORDING)
        session->left_by_signal = (int)info.ssi_signo;
    else if (command_runs(session) && info.ssi_code != SI_KERNEL)
        kill(session->launcher.pid, SIGINT);
    stop(session);
}

static void step(struct session *session) {
    int timeout_ms = -1;
    if (session->phase == PHASE_RECORDING && session->options.duration_ns) {
        int64_t left_ns = session->options.duration_ns - elapsed_ns(session);
        timeout_ms = (int)MIN(MAX(left_ns, 0) / NS_PER_MS + 1, INT_MAX);
    }
    struct pollfd *polled = session->polled.items;
    send_orders(session);
    poll(polled, session->polled.count, timeout_ms);
    if (polled[POLL_DAEMON].revents & ~POLLOUT)
        on_report(session);
    if (polled[POLL_SIGNALS].revents)
        on_signal(session);
    for (size_t i = POLL_PROCESSES; i < session->polled.count; i++)
        if (polled[i].revents) {
            fd_cleanup(&polled[i].fd);
            session->living--;
        }
    if (session->phase != PHASE_RECORDING)
        return;
    session->ends_command = is_overdue(session);
    if (session->ends_command || (session->options.request->pid_count && !session->living))
        stop(session);
}

static void poll_add(struct session *session, int fd) {
    VECTOR_PUSH(&session->polled, (struct pollfd){fd, POLLIN, 0});
}

static int start(struct session *session) {
    const struct record_request *request = session->options.request;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGTSTP);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&signals, SIGHUP);
    session->launcher = (struct launcher){.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN,
                                          .traces = session->options.traces,
                                          .hold = on_hold,
                                          .context = session};
    sigprocmask(SIG_BLOCK, &signals, &session->launcher.mask);
    poll_add(session, signalfd(-1, &signals, SFD_CLOEXEC));
    if (session->polled.items[POLL_SIGNALS].fd < 0)
        return log_errno(-errno, "cannot wait for signals");
    int fd = daemon_spawn(request, &session->daemon);
    poll_add(session, fd);
    for (size_t i = 0; i < request->pid_count; i++) {
        poll_add(session, (int)syscall(SYS_pidfd_open, request->pids[i], 0));
        session->living += session->polled.items[POLL_PROCESSES + i].fd >= 0;
    }
    return MIN(fd, 0);
}

static void session_clear(struct session *session) {
    VECTOR_FOREACH(polled, &session->polled)
        fd_cleanup(&polled->fd);
    VECTOR_FREE(&session->polled);
    VECTOR_FREE(&session->orders);
    recorded_kinds_clear(&session->summary.kind_names);
}

/* The daemon has detached every probe by the time that it exits. */
static bool session_goes_on(const struct session *session) {
    bool has_reports = !session->error && session->polled.items[POLL_DAEMON].fd >= 0;
    return !session->gives_up &&
           (session->daemon || has_reports || (command_runs(session) && !session->left_by_signal));
}

static int exit_status(const struct session *session) {
    if (session->left_by_signal &&
        (command_runs(session) || !session->began_ns || session->gives_up))
        return EXIT_SIGNALLED + session->left_by_signal;
    bool we_ended_it =
        session->ends_command && session->launcher.status == EXIT_SIGNALLED + SIGTERM;
    return (we_ended_it ? 0 : session->launcher.status) ?: session->error;
}

int session_run(const struct session_options *options) {
    struct recorded_folder output;
    int error = recorded_folder_open(options->request->directory, &output);
    if (error < 0)
        return error == -ENOTEMPTY ? ERROR_USAGE : error;
    options->request->made_directory = output.is_new;
    CLEANUP(session_clear) struct session session = {.options = *options};
    session.error = start(&session);
    while (session_goes_on(&session))
        step(&session);

    if (!session.began_ns || session.launcher.never_ran) {
        recorded_folder_discard(&output);
        return exit_status(&session);
    }
    session.summary.directory = output.path;
    session.summary.kind_names = recorded_kinds_read(output.path);
    if (!session.daemon) /* or else it will do that, once it has finished */
        recorded_folder_keep(&output);
    if (session.phase == PHASE_STORED)
        record_print_summary(stderr, &session.summary);
    return exit_status(&session);
}
