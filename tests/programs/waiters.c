/* waiters FOLDER: blocks a thread in each way there is, for good, in a function wait_NAME. Each is
 * called NAME. It prints a line once all have started. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define PAGE 4096

static char bytes[1 << 16];

static long must(long result) {
    if (result < 0) {
        perror("waiters");
        exit(1);
    }
    return result;
}

static struct timespec in_an_hour(void) {
    return (struct timespec){.tv_sec = time(NULL) + 3600};
}

/* The main thread holds these. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, inheriting, robust;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER, shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t main_thread;

FRAME void wait_mutex(void) {
    pthread_mutex_lock(&mutex);
}

FRAME void wait_timed_mutex(void) {
    struct timespec deadline = in_an_hour();
    pthread_mutex_timedlock(&mutex, &deadline);
}

FRAME void wait_pi_mutex(void) {
    pthread_mutex_lock(&inheriting);
}

FRAME void wait_robust_mutex(void) {
    pthread_mutex_lock(&robust);
}

FRAME void wait_own_lock(void) {
    static uint32_t contended = 2;
    syscall(SYS_futex, &contended, FUTEX_WAIT_PRIVATE, contended, NULL);
}

FRAME void wait_read_lock(void) {
    pthread_rwlock_rdlock(&written);
}

FRAME void wait_write_lock(void) {
    pthread_rwlock_wrlock(&shared);
}

FRAME void wait_flock(void) {
    for (;;)
        must(flock((int)must(open("flock", O_RDWR | O_CREAT, 0600)), LOCK_EX));
}

FRAME void wait_record_lock(void) {
    for (struct flock lock = {.l_type = F_WRLCK};;)
        must(fcntl((int)must(open("record", O_RDWR | O_CREAT, 0600)), F_OFD_SETLKW, &lock));
}

FRAME void wait_condition(void) {
    static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&guard);
    pthread_cond_wait(&never, &guard);
}

FRAME void wait_semaphore(void) {
    sem_t empty;
    sem_init(&empty, 0, 0);
    sem_wait(&empty);
}

/* This and the next wait with the arguments of a contended mutex. */
FRAME void wait_latch(void) {
    static uint32_t missing = 2;
    syscall(SYS_futex, &missing, FUTEX_WAIT_PRIVATE, missing, NULL);
}

static void *arrive_once(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

FRAME void wait_barrier(void) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t other = thread_start("other", arrive_once, &barrier);
    pthread_barrier_wait(&barrier);
    pthread_join(other, NULL);
    pthread_barrier_wait(&barrier);
}

FRAME void wait_join(void) {
    pthread_join(main_thread, NULL);
}

static pid_t fork_child(int signal) {
    pid_t child = (pid_t)must(fork());
    if (!child) {
        raise(signal);
        pause();
    }
    return child;
}

FRAME void wait_child(void) {
    waitpid(fork_child(0), NULL, 0);
}

FRAME void wait_stopped(void) {
    fork_child(SIGSTOP);
    pthread_exit(NULL);
}

FRAME void wait_pipe_read(void) {
    int ends[2];
    must(pipe(ends));
    must(read(ends[0], bytes, 1));
}

FRAME void wait_pipe_write(void) {
    int ends[2];
    for (must(pipe(ends));;)
        must(write(ends[1], bytes, sizeof(bytes)));
}

FRAME void wait_unix_read(void) {
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    must(read(ends[0], bytes, 1));
}

static int listener(struct sockaddr_in *address) {
    *address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0));
    must(bind(fd, (struct sockaddr *)address, sizeof(*address)));
    must(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof(*address)}));
    must(listen(fd, 1));
    return fd;
}

static int unanswered_connection(void) {
    struct sockaddr_in address;
    listener(&address);
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0));
    must(connect(fd, (struct sockaddr *)&address, sizeof(address)));
    return fd;
}

FRAME void wait_tcp_read(void) {
    must(read(unanswered_connection(), bytes, 1));
}

FRAME void wait_tcp_write(void) {
    for (int fd = unanswered_connection();;)
        must(write(fd, bytes, sizeof(bytes)));
}

FRAME void wait_accept(void) {
    must(accept(listener(&(struct sockaddr_in){0}), NULL, NULL));
}

FRAME void wait_poll(void) {
    poll(NULL, 0, -1);
}

FRAME void wait_epoll(void) {
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
}

/* The kernel counts this as iowait, since a request is in flight. */
FRAME void wait_io_uring(void) {
    struct io_uring_params ring = {0};
    int fd = (int)must(syscall(SYS_io_uring_setup, 1, &ring));
    char *queue = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);
    request->opcode = IORING_OP_ACCEPT;
    request->fd = listener(&(struct sockaddr_in){0});
    *(uint32_t *)(queue + ring.sq_off.tail) = 1;
    must(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
}

FRAME void wait_aio(void) {
    aio_context_t context = 0;
    must(syscall(SYS_io_setup, 1, &context));
    must(syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, NULL));
}

FRAME void wait_eventfd(void) {
    must(read(eventfd(0, 0), bytes, sizeof(uint64_t)));
}

FRAME void wait_sleep(void) {
    sleep(3600);
}

FRAME void wait_terminal(void) {
    int master = (int)must(posix_openpt(O_RDWR | O_NOCTTY));
    must(unlockpt(master));
    must(read(open(ptsname(master), O_RDONLY | O_NOCTTY), bytes, 1));
}

FRAME void wait_fault(void) {
    volatile char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = (int)must(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
    must(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    must(
        ioctl(fd, UFFDIO_REGISTER,
              &(struct uffdio_register){{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0}));
    bytes[0] = *page;
}

#define WAITER(name) \
    { #name, wait_##name }

static struct waiter {
    const char *name;
    void (*wait)(void);
} waiters[] = {
    WAITER(mutex),        WAITER(timed_mutex), WAITER(pi_mutex),    WAITER(read_lock),
    WAITER(write_lock),   WAITER(flock),       WAITER(record_lock), WAITER(condition),
    WAITER(semaphore),    WAITER(join),        WAITER(child),       WAITER(stopped),
    WAITER(pipe_read),    WAITER(pipe_write),  WAITER(unix_read),   WAITER(tcp_read),
    WAITER(tcp_write),    WAITER(accept),      WAITER(poll),        WAITER(epoll),
    WAITER(eventfd),      WAITER(sleep),       WAITER(terminal),    WAITER(fault),
    WAITER(robust_mutex), WAITER(own_lock),    WAITER(latch),       WAITER(barrier),
    WAITER(io_uring),     WAITER(aio),
};

static void *run(void *context) {
    const struct waiter *waiter = context;
    pthread_setname_np(pthread_self(), waiter->name);
    waiter->wait();
    abort();
}

int main(int argc, char **argv) {
    argument(argc, argv, 1);
    must(chdir(argv[1]));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&inheriting, &attributes);
    pthread_mutex_lock(&inheriting);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_NONE);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    pthread_mutex_lock(&robust);
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&written);
    pthread_rwlock_rdlock(&shared);
    main_thread = pthread_self();
    for (size_t i = 0; i < sizeof(waiters) / sizeof(*waiters); i++)
        thread_start(waiters[i].name, run, &waiters[i]);
    puts("ready");
    fflush(stdout);
    pause();
}
