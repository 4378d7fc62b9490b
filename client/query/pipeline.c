#include "client/query/pipeline.h"

#include "base/memory.h"

#include <pthread.h>
#include <sched.h>

/* With more, the second stage holds them up. */
#define HELPERS_MAX 3
#define JOBS_A_HELPER_MIN 16

struct pipeline {
    size_t jobs;
    pipeline_stage prepare;
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t claimed, finished;
    bool ready[PIPELINE_SLOTS];
};

/* With the lock held: prepare a job, or wait if none has a slot. */
static void prepare_or_wait(struct pipeline *pipeline) {
    size_t job = pipeline->claimed;
    if (job == pipeline->jobs || job == pipeline->finished + PIPELINE_SLOTS) {
        pthread_cond_wait(&pipeline->changed, &pipeline->lock);
        return;
    }
    pipeline->claimed++;
    pthread_mutex_unlock(&pipeline->lock);
    pipeline->prepare(pipeline->context, job, job % PIPELINE_SLOTS);
    pthread_mutex_lock(&pipeline->lock);
    pipeline->ready[job % PIPELINE_SLOTS] = true;
    pthread_cond_broadcast(&pipeline->changed);
}

static void *help(void *context) {
    struct pipeline *pipeline = context;
    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->claimed < pipeline->jobs)
        prepare_or_wait(pipeline);
    pthread_mutex_unlock(&pipeline->lock);
    return NULL;
}

void pipeline_run(size_t jobs, pipeline_stage prepare, pipeline_stage finish, void *context) {
    struct pipeline pipeline = {.jobs = jobs,
                                .prepare = prepare,
                                .context = context,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    cpu_set_t cpus;
    size_t spare = sched_getaffinity(0, sizeof(cpus), &cpus) ? HELPERS_MAX : CPU_COUNT(&cpus) - 1;
    size_t wanted = MIN(MIN(spare, HELPERS_MAX), jobs / JOBS_A_HELPER_MIN), started = 0;
    pthread_t helpers[HELPERS_MAX];
    while (started < wanted && pthread_create(&helpers[started], NULL, help, &pipeline) == 0)
        started++;

    pthread_mutex_lock(&pipeline.lock);
    for (size_t job = 0; job < jobs; job++) {
        size_t slot = job % PIPELINE_SLOTS;
        while (!pipeline.ready[slot])
            prepare_or_wait(&pipeline);
        pthread_mutex_unlock(&pipeline.lock);
        finish(context, job, slot);
        pthread_mutex_lock(&pipeline.lock);
        pipeline.ready[slot] = false;
        pipeline.finished++;
        pthread_cond_broadcast(&pipeline.changed);
    }
    pthread_mutex_unlock(&pipeline.lock);
    while (started)
        pthread_join(helpers[--started], NULL);
}
