#include "base/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/units.h"

struct task_list {
    struct task *first, *last;
};

struct worker {
    pthread_t thread;
    int event_fd;

    pthread_mutex_t lock;
    pthread_cond_t added, idle;
    struct task_list waiting, finished;
    int64_t busy_since_ns; /* 0 between tasks */
    bool stopping;
};

static void list_append(struct task_list *list, struct task *task) {
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

static struct task *list_take(struct task_list *list) {
    struct task *task = list->first;
    if (task)
        list->first = task->next;
    return task;
}

static void *worker_main(void *context) {
    struct worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        struct task *task = list_take(&worker->waiting);
        if (!task) {
            pthread_cond_signal(&worker->idle);
            pthread_cond_wait(&worker->added, &worker->lock);
            continue;
        }
        bool is_collected = task->done;
        worker->busy_since_ns = clock_ns(CLOCK_MONOTONIC);
        pthread_mutex_unlock(&worker->lock);
        task->run(task);
        pthread_mutex_lock(&worker->lock);
        worker->busy_since_ns = 0;
        if (is_collected) {
            list_append(&worker->finished, task);
            eventfd_write(worker->event_fd, 1);
        }
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

int worker_new(const char *name, struct worker **ret) {
    AUTO_CLOSE int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return -errno;
    AUTO_FREE struct worker *worker = NEW(struct worker);
    *worker = (struct worker){
        .event_fd = event_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .added = PTHREAD_COND_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
    };
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = -pthread_create(&worker->thread, NULL, worker_main, worker);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (error < 0)
        return error;
    pthread_setname_np(worker->thread, name);
    event_fd = -1;
    *ret = MOVE(worker);
    return 0;
}

void worker_free(struct worker *worker) {
    if (!worker)
        return;
    /* What is collected may add more. */
    while (worker_wait(worker, WORKER_NO_TIMEOUT) && worker->finished.first)
        worker_collect(worker);
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->added);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    close(worker->event_fd);
    free(worker);
}

void worker_add(struct worker *worker, struct task *task) {
    pthread_mutex_lock(&worker->lock);
    list_append(&worker->waiting, task);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->added);
}

int worker_fd(const struct worker *worker) {
    return worker->event_fd;
}

void worker_collect(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    eventfd_read(worker->event_fd, &(eventfd_t){0});
    struct task_list finished = worker->finished;
    worker->finished.first = NULL;
    pthread_mutex_unlock(&worker->lock);
    for (struct task *task; (task = list_take(&finished));)
        task->done(task);
}

static bool worker_is_idle(const struct worker *worker) {
    return !worker->waiting.first && !worker->busy_since_ns;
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
