#include "processes/goroutine_child.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Only against memory that does not answer. A busy host can keep the child from a CPU for long. */
#define READING_DEADLINE_NS (3 * NS_PER_S)
/* A child keeps its copy of each page that the daemon has written to since the fork, so it is
 * replaced after a while. It ends by itself once nothing has been asked of it for as long. */
#define LIFE_S 60

struct shared_reading {
    struct goroutine_reading reading;
    int64_t cost_ns;
};

static int serve(void *context) {
    const struct goroutine_child *child = context;
    int fd = child->sockets[1];
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){LIFE_S, 0}, sizeof(struct timeval));
    srandom(getpid());
    int64_t counted_ns = 0;
    for (char byte; read(fd, &byte, 1) == 1;) {
        goroutines_read(child->capture, &child->shared->reading);
        int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        child->shared->cost_ns = used_ns - counted_ns;
        counted_ns = used_ns;
        if (send(fd, &byte, 1, MSG_NOSIGNAL) != 1)
            return -errno;
    }
    return 0;
}

/* One that was abandoned may still write to what it shares, so each child has its own. */
static void dismiss(struct goroutine_child *child) {
    child_free(MOVE(child->child));
    child->answers = sd_event_source_disable_unref(child->answers);
    if (child->shared)
        munmap(MOVE(child->shared), sizeof(*child->shared));
}

static void finish(struct goroutine_child *child) {
    child->is_reading = false;
    timer_arm(&child->deadline, TIMER_NEVER);
    const struct shared_reading *shared = child->shared;
    child->done(child->context, shared ? &shared->reading : NULL, shared ? shared->cost_ns : 0);
}

static void on_failed(void *context) {
    struct goroutine_child *child = context;
    dismiss(child);
    if (child->is_reading)
        finish(child);
}

static void on_ended(void *context, UNUSED int result) {
    on_failed(context);
}

static int on_answer(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events,
                     void *context) {
    char byte;
    if (recv(fd, &byte, 1, MSG_DONTWAIT) == 1)
        finish(context);
    else
        on_failed(context);
    return 0;
}

static int spawn(struct goroutine_child *child) {
    void *shared = mmap(NULL, sizeof(*child->shared), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return -errno;
    child->shared = shared;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, child->sockets) < 0)
        return -errno;
    AUTO_CLOSE int ours = child->sockets[0];
    AUTO_CLOSE int theirs = child->sockets[1];
    int error = sd_event_add_io(child->event, &child->answers, ours, EPOLLIN, on_answer, child);
    if (error < 0)
        return error;
    sd_event_source_set_io_fd_own(child->answers, MOVE_FD(ours) >= 0);
    child->started_ns = clock_ns(CLOCK_MONOTONIC);
    struct child_options options = {
        .run = serve,
        .ended = on_ended,
        .context = child,
        .kept_fds = (int[]){theirs, capture_fds(child->capture).descriptor},
        .kept_count = 2,
        .deadline_ns = NS_PER_S * LIFE_S * 3,
    };
    return child_start(child->event, &options, &child->child);
}

struct goroutine_reading *goroutine_child_prepare(struct goroutine_child *child) {
    if (clock_ns(CLOCK_MONOTONIC) - child->started_ns >= NS_PER_S * (LIFE_S - 1))
        dismiss(child);
    if (!child->child && spawn(child) < 0)
        dismiss(child);
    return child->shared ? &child->shared->reading : NULL;
}

void goroutine_child_start(struct goroutine_child *child) {
    child->is_reading = true;
    timer_arm(&child->deadline, clock_ns(CLOCK_MONOTONIC) + READING_DEADLINE_NS);
    /* If the child has died, its socket is about to say so. */
    send(child->sockets[0], "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

int goroutine_child_init(struct goroutine_child *child) {
    return timer_add(&child->deadline, child->event, TIMER_COARSE_NS, SD_EVENT_PRIORITY_NORMAL + 1,
                     on_failed, child);
}

void goroutine_child_clear(struct goroutine_child *child) {
    dismiss(child);
    timer_remove(&child->deadline);
}
