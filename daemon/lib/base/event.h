/* Timers, process exits and worker threads on an sd-event loop. Only a program that uses these
 * needs libsystemd.
 */
#pragma once

#include <systemd/sd-event.h>

#include "base/units.h"
#include "base/worker.h"

#define TIMER_NEVER INT64_MAX

/* Accuracies: how late a timer may fire, so that the loop can merge wake-ups. */
#define TIMER_EXACT_NS NS_PER_US
#define TIMER_COARSE_NS (250 * NS_PER_MS)

/* A one-shot timer on CLOCK_MONOTONIC. It must not move once it has been added. */
struct timer {
    sd_event_source *source;
    void (*fire)(void *context); /* may remove or free the timer */
    void *context;
    int64_t due_ns; /* as last armed */
};

/* The timer starts disarmed. `priority` is sd-event's. */
int timer_add(struct timer *timer, sd_event *event, int64_t accuracy_ns, int priority,
              void (*fire)(void *context), void *context);
/* Also takes a timer that is all zeroes. */
void timer_remove(struct timer *timer);

/* Fire once, not before `due_ns`, in place of any earlier setting. TIMER_NEVER disarms. A failure
 * ends the event loop with that error, since work that waits for the timer would never be done. */
void timer_arm(struct timer *timer, int64_t due_ns);
bool timer_is_armed(const struct timer *timer);

/* Call `handler` when the process has exited; -ESRCH if it is already gone. The source owns the
 * pidfd that the handler is given. */
int event_watch_exit(sd_event *event, sd_event_source **ret, pid_t pid,
                     sd_event_io_handler_t handler, void *context);

/* Call `handler` for SIGTERM, SIGINT and SIGHUP. Call this before any thread is started. */
int event_add_stop_signals(sd_event *event, sd_event_signal_handler_t handler, void *context);

/* Have the loop collect the worker's finished work. Release the source before freeing the worker.
 */
int worker_attach(struct worker *worker, sd_event *event, sd_event_source **ret);
