#include "processes/errands.h"

#include <string.h>
#include <sys/mman.h>

#include "base/buffer.h"

#define BATCH_JOBS_MAX 1024

/* Shared with the child. */
struct answers {
    size_t count;
    _Alignas(max_align_t) char jobs[];
};

struct errands {
    sd_event *event;
    struct errands_options options;
    struct buffer queue;
    struct child *child;
    size_t batch; /* it has so many of the first in the queue */
    struct answers *answers;
};

struct errands *errands_new(sd_event *event, const struct errands_options *options) {
    struct errands *errands = NEW(struct errands);
    *errands = (struct errands){.event = event, .options = *options};
    return errands;
}

static size_t answers_bytes(const struct errands *errands) {
    return sizeof(struct answers) + errands->batch * errands->options.size;
}

static void batch_clear(struct errands *errands) {
    child_free(MOVE(errands->child));
    if (errands->answers)
        munmap(MOVE(errands->answers), answers_bytes(errands));
}

void errands_free(struct errands *errands) {
    if (!errands)
        return;
    batch_clear(errands);
    buffer_clear(&errands->queue);
    free(errands);
}

void errands_add(struct errands *errands, const void *job) {
    buffer_append(&errands->queue, job, errands->options.size);
}

static int run_batch(void *context) {
    const struct errands *errands = context;
    size_t size = errands->options.size;
    for (size_t i = 0; i < errands->batch; i++) {
        errands->options.run(
            memcpy(errands->answers->jobs + i * size, errands->queue.bytes + i * size, size));
        __atomic_store_n(&errands->answers->count, i + 1, __ATOMIC_RELEASE);
    }
    return 0;
}

/* Hand over the first `count` jobs, of which the first `done` have answers. */
static void batch_finish(struct errands *errands, size_t done, size_t count) {
    const struct errands_options *options = &errands->options;
    struct buffer *queue = &errands->queue;
    for (size_t i = 0; i < count; i++)
        options->answered(options->context,
                          (i < done ? errands->answers->jobs : (char *)queue->bytes) +
                              i * options->size);
    batch_clear(errands);
    queue->size -= count * options->size;
    memmove(queue->bytes, queue->bytes + count * options->size, queue->size);
    if (!queue->size)
        buffer_clear(queue);
}

/* A child that got some way may only have been slow. */
static void on_batch_ended(void *context, UNUSED int result) {
    struct errands *errands = context;
    size_t done = __atomic_load_n(&errands->answers->count, __ATOMIC_ACQUIRE);
    batch_finish(errands, done, done ?: 1);
    errands_start(errands);
    errands->options.settled(errands->options.settled_context);
}

void errands_start(struct errands *errands) {
    if (errands->child || !errands->queue.size)
        return;
    size_t queued = errands->queue.size / errands->options.size;
    errands->batch = MIN(queued, BATCH_JOBS_MAX);
    void *shared = mmap(NULL, answers_bytes(errands), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    errands->answers = shared == MAP_FAILED ? NULL : shared;
    struct child_options options = {.run = run_batch,
                                    .ended = on_batch_ended,
                                    .context = errands,
                                    .deadline_ns = errands->options.deadline_ns};
    if (!errands->answers || child_start(errands->event, &options, &errands->child) < 0)
        batch_finish(errands, 0, queued);
}

bool errands_busy(const struct errands *errands) {
    return errands->queue.size;
}
