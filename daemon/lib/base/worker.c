#include "base/worker.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/units.h"

STAILQ_HEAD(work_list, work);

struct worker {
    pthread_t thread;
    int event_fd;

    pthread_mutex_t lock;
    pthread_cond_t added, idle;
    struct work_list waiting, finished;
    int64_t busy_since_ns; /* 0 between work items */
    bool stopping;
};

static void *worker_main(void *context) {
    struct worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        struct work *work = STAILQ_FIRST(&worker->waiting);
        if (!work) {
            pthread_cond_signal(&worker->idle);
            pthread_cond_wait(&worker->added, &worker->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&worker->waiting, link);
        bool is_collected = work->done;
        worker->busy_since_ns = clock_ns(CLOCK_MONOTONIC);
        pthread_mutex_unlock(&worker->lock);
        work->run(work);
        pthread_mutex_lock(&worker->lock);
        worker->busy_since_ns = 0;
        if (is_collected) {
            STAILQ_INSERT_TAIL(&worker->finished, work, link);
            eventfd_write(worker->event_fd, 1);
        }
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = -pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

int worker_new(const char *name, struct worker **ret) {
    AUTO_CLOSE int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return -errno;
    AUTO_FREE struct worker *worker = NEW(struct worker);
    *worker = (struct worker){
        .event_fd = event_fd,
        .waiting = STAILQ_HEAD_INITIALIZER(worker->waiting),
        .finished = STAILQ_HEAD_INITIALIZER(worker->finished),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .added = PTHREAD_COND_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
    };
    int error = thread_start(&worker->thread, name, worker_main, worker);
    if (error < 0)
        return error;
    event_fd = -1;
    *ret = MOVE(worker);
    return 0;
}

void worker_free(struct worker *worker) {
    if (!worker)
        return;
    /* A `done` callback may add more work. */
    while (worker_wait(worker, WORKER_NO_TIMEOUT) && !STAILQ_EMPTY(&worker->finished))
        worker_collect(worker);
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->added);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    close(worker->event_fd);
    free(worker);
}

void worker_add(struct worker *worker, struct work *work) {
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->waiting, work, link);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->added);
}

int worker_fd(const struct worker *worker) {
    return worker->event_fd;
}

void worker_collect(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    eventfd_read(worker->event_fd, &(eventfd_t){0});
    struct work *work = STAILQ_FIRST(&worker->finished);
    STAILQ_INIT(&worker->finished);
    pthread_mutex_unlock(&worker->lock);
    for (struct work *next; work; work = next) {
        next = STAILQ_NEXT(work, link);
        work->done(work);
    }
}

static bool worker_is_idle(const struct worker *worker) {
    return STAILQ_EMPTY(&worker->waiting) && !worker->busy_since_ns;
}

bool worker_wait(struct worker *worker, int64_t timeout_ns) {
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t end_ns = now_ns + MIN(MAX(timeout_ns, 0), INT64_MAX - now_ns);
    struct timespec end = {end_ns / NS_PER_S, end_ns % NS_PER_S};
    pthread_mutex_lock(&worker->lock);
    while (!worker_is_idle(worker) &&
           pthread_cond_clockwait(&worker->idle, &worker->lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    bool idle = worker_is_idle(worker);
    pthread_mutex_unlock(&worker->lock);
    return idle;
}

int64_t worker_busy_ns(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    int64_t since_ns = worker->busy_since_ns;
    pthread_mutex_unlock(&worker->lock);
    return since_ns ? clock_ns(CLOCK_MONOTONIC) - since_ns : 0;
}
