#include "base/event.h"

#include <errno.h>
#include <sys/pidfd.h>

#include "base/log.h"

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context) {
    const struct timer *timer = context;
    timer->fire(timer->context);
    return 0;
}

int timer_add(struct timer *timer, sd_event *event, int64_t accuracy_ns, int priority,
              void (*fire)(void *context), void *context) {
    *timer = (struct timer){.fire = fire, .context = context, .due_ns = TIMER_NEVER};
    int r = sd_event_add_time(event, &timer->source, CLOCK_MONOTONIC, UINT64_MAX,
                              MAX(accuracy_ns / NS_PER_US, 1), on_timer, timer);
    return r < 0 ? r : sd_event_source_set_priority(timer->source, priority);
}

void timer_remove(struct timer *timer) {
    timer->source = sd_event_source_disable_unref(timer->source);
}

void timer_arm(struct timer *timer, int64_t due_ns) {
    timer->due_ns = due_ns;
    uint64_t due_us = due_ns == TIMER_NEVER ? UINT64_MAX : (uint64_t)due_ns / NS_PER_US + 1;
    int r = sd_event_source_set_time(timer->source, due_us);
    if (r >= 0)
        r = sd_event_source_set_enabled(timer->source, SD_EVENT_ONESHOT);
    if (r < 0 && r != -ESTALE) /* the loop has already ended */
        sd_event_exit(sd_event_source_get_event(timer->source), log_errno(r, "cannot arm a timer"));
}

bool timer_is_armed(const struct timer *timer) {
    return timer->due_ns != TIMER_NEVER && sd_event_source_get_enabled(timer->source, NULL) > 0;
}

int event_watch_exit(sd_event *event, sd_event_source **ret, pid_t pid,
                     sd_event_io_handler_t handler, void *context) {
    AUTO_CLOSE int pidfd = pidfd_open(pid, 0);
    int r = pidfd < 0 ? -errno : sd_event_add_io(event, ret, pidfd, EPOLLIN, handler, context);
    if (r >= 0 && (r = sd_event_source_set_io_fd_own(*ret, true)) >= 0)
        pidfd = -1;
    return r;
}

static int on_worker_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                              void *worker) {
    worker_collect(worker);
    return 0;
}

int worker_attach(struct worker *worker, sd_event *event, sd_event_source **ret) {
    return sd_event_add_io(event, ret, worker_fd(worker), EPOLLIN, on_worker_readable, worker);
}

int event_add_stop_signals(sd_event *event, sd_event_signal_handler_t handler, void *context) {
    static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < LENGTH(stop_signals); i++) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, stop_signals[i]);
        sigprocmask(SIG_BLOCK, &set, NULL);
        r = sd_event_add_signal(event, NULL, stop_signals[i], handler, context);
    }
    return r;
}
