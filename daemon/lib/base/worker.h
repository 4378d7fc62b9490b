/* A thread for work that the event loop must not wait for. It runs work items one at a time, in the
 * order in which they were added. Call these functions from one thread, its owner. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/memory.h"

/* Start a thread with the caller's capabilities and with all signals blocked, which leaves signals
 * to the event loop. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

/* The first member of a structure that holds the work's input and result. */
struct work {
    void (*run)(struct work *work); /* on the worker's thread */
    /* Afterwards, from worker_collect(). If it is NULL, `run` may free the work. */
    void (*done)(struct work *work);
    STAILQ_ENTRY(work) link;
};

struct worker;

/* See thread_start(). */
int worker_new(const char *name, struct worker **ret);
/* Waits for all work, and collects it. */
void worker_free(struct worker *worker);

/* The work is borrowed until its last callback begins. */
void worker_add(struct worker *worker, struct work *work);

/* Readable while there is something to collect. */
int worker_fd(const struct worker *worker);
/* Call `done` for the work that has run. */
void worker_collect(struct worker *worker);

#define WORKER_NO_TIMEOUT INT64_MAX

/* Whether all work has run, now or within that time. */
bool worker_wait(struct worker *worker, int64_t timeout_ns);
/* For how long the present work item has been running; 0 without one. */
int64_t worker_busy_ns(struct worker *worker);
