#include "client/query/pipeline.h"

#include "base/memory.h"

#include <pthread.h>
#include <sched.h>

/* With more, the second stage holds them up. */
#define HELPERS_MAX 3
_Static_assert(PIPELINE_SLOTS == 2 * (HELPERS_MAX + 1), "two slots for each thread");
#define JOBS_A_HELPER_MIN 16

struct pipeline {
    size_t jobs;
    pipeline_stage prepare, finish;
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t claimed, finished;
    /* The slot that was freed last is taken first: its buffers are mapped, and perhaps cached. */
    size_t free_slots[PIPELINE_SLOTS], free_count;
    /* For the jobs under way, by their number modulo PIPELINE_SLOTS. */
    size_t slots[PIPELINE_SLOTS];
    bool ready[PIPELINE_SLOTS]; /* for its second stage, which no thread has begun */
};

static void run_unlocked(struct pipeline *pipeline, pipeline_stage stage, size_t job) {
    size_t slot = pipeline->slots[job % PIPELINE_SLOTS];
    pthread_mutex_unlock(&pipeline->lock);
    stage(pipeline->context, job, slot);
    pthread_mutex_lock(&pipeline->lock);
}

/* Whichever thread is free takes the second stage that is due. */
static void *work(void *context) {
    struct pipeline *pipeline = context;
    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->finished < pipeline->jobs) {
        size_t due = pipeline->finished % PIPELINE_SLOTS;
        if (pipeline->ready[due]) {
            pipeline->ready[due] = false;
            run_unlocked(pipeline, pipeline->finish, pipeline->finished);
            pipeline->free_slots[pipeline->free_count++] = pipeline->slots[due];
            pipeline->finished++;
            pthread_cond_broadcast(&pipeline->changed);
        } else if (pipeline->claimed < pipeline->jobs && pipeline->free_count) {
            size_t job = pipeline->claimed++;
            pipeline->slots[job % PIPELINE_SLOTS] = pipeline->free_slots[--pipeline->free_count];
            run_unlocked(pipeline, pipeline->prepare, job);
            pipeline->ready[job % PIPELINE_SLOTS] = true;
        } else {
            pthread_cond_wait(&pipeline->changed, &pipeline->lock);
        }
    }
    pthread_mutex_unlock(&pipeline->lock);
    return NULL;
}

/* The kernel may queue a new thread behind its creator, and take many ticks to move it to an idle
 * CPU. So it is moved off this one, and then allowed all `cpus` again. */
static bool start_helper(struct pipeline *pipeline, const cpu_set_t *cpus, pthread_t *ret) {
    if (pthread_create(ret, NULL, work, pipeline) != 0)
        return false;
    cpu_set_t others = *cpus;
    CPU_CLR(sched_getcpu(), &others);
    if (pthread_setaffinity_np(*ret, sizeof(others), &others) == 0)
        pthread_setaffinity_np(*ret, sizeof(*cpus), cpus);
    return true;
}

void pipeline_run(size_t jobs, pipeline_stage prepare, pipeline_stage finish, void *context) {
    struct pipeline pipeline = {.jobs = jobs,
                                .prepare = prepare,
                                .finish = finish,
                                .context = context,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    cpu_set_t cpus = {0};
    size_t spare = sched_getaffinity(0, sizeof(cpus), &cpus) ? HELPERS_MAX : CPU_COUNT(&cpus) - 1;
    size_t wanted = MIN(MIN(spare, HELPERS_MAX), jobs / JOBS_A_HELPER_MIN), started = 0;
    for (; pipeline.free_count < 2 * (wanted + 1); pipeline.free_count++)
        pipeline.free_slots[pipeline.free_count] = pipeline.free_count;
    pthread_t helpers[HELPERS_MAX];
    while (started < wanted && start_helper(&pipeline, &cpus, &helpers[started]))
        started++;
    work(&pipeline);
    while (started)
        pthread_join(helpers[--started], NULL);
}
