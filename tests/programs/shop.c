/* shop FILE: a service with everything wrong at once. Eight workers queue for a cache whose lock
 * the refresher holds while it fetches; a writer syncs FILE; 20 threads are idle; and two pairs
 * are deadlocked. It prints a line once they are, and runs until it is killed. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "workload.h"

#define WORKERS 8
#define IDLERS 20
#define PAIRS 2

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;

FRAME void cache_get(void) {
    pthread_mutex_lock(&cache);
    pthread_mutex_unlock(&cache);
}

FRAME void *worker(void *unused) {
    for (;; sleep_ns(30 * NS_PER_MS))
        cache_get();
    return unused;
}

FRAME void fetch_prices(void) {
    sleep_ns(100 * NS_PER_MS);
}

FRAME void cache_refresh(void) {
    pthread_mutex_lock(&cache);
    fetch_prices();
    pthread_mutex_unlock(&cache);
}

/* It spends more time resting than holding the lock, which must not get the blame. */
FRAME void *refresher(void *unused) {
    for (;; sleep_ns(150 * NS_PER_MS))
        cache_refresh();
    return unused;
}

FRAME void journal_flush(int fd) {
    static char block[1 << 16];
    if (pwrite(fd, block, sizeof(block), 0) < 0 || fsync(fd) < 0)
        abort();
}

FRAME void *writer(void *path) {
    for (int fd = open(path, O_WRONLY | O_CREAT, 0600);; sleep_ns(10 * NS_PER_MS))
        journal_flush(fd);
    return NULL;
}

FRAME void *idler(void *unused) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    for (pthread_mutex_lock(&mutex);;)
        pthread_cond_wait(&work, &mutex);
    return unused;
}

struct accounts {
    pthread_mutex_t checking, savings;
};

static pthread_barrier_t each_has_one;

FRAME void *debit(void *context) {
    struct accounts *accounts = context;
    pthread_mutex_lock(&accounts->checking);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(&accounts->savings);
    abort();
}

FRAME void *credit(void *context) {
    struct accounts *accounts = context;
    pthread_mutex_lock(&accounts->savings);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(&accounts->checking);
    abort();
}

int main(int argc, char **argv) {
    static struct accounts accounts[PAIRS];
    argument(argc, argv, 1);
    pthread_barrier_init(&each_has_one, NULL, 2 * PAIRS + 1);
    for (int i = 0; i < PAIRS; i++) {
        thread_start("debit", debit, &accounts[i]);
        thread_start("credit", credit, &accounts[i]);
    }
    pthread_barrier_wait(&each_has_one);
    for (int i = 0; i < IDLERS; i++)
        thread_start("idler", idler, NULL);
    for (int i = 0; i < WORKERS; i++)
        thread_start("worker", worker, NULL);
    thread_start("refresher", refresher, NULL);
    thread_start("writer", writer, argv[1]);
    sleep_ns(100 * NS_PER_MS);
    puts("ready");
    fflush(stdout);
    pause();
}
