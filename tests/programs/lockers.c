/* Threads that take different locks in one function, while the main thread holds them all. It
 * prints the address of the one on the heap, and lets go of them when its input has a line. */
#include "workload.h"

pthread_mutex_t initialized_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_mutex_t orders_lock;
pthread_rwlock_t prices_lock;

/* So far into the zeroed variables that no file is mapped there. */
struct {
    char rows[1 << 20];
    pthread_mutex_t lock;
} big_table;

FRAME void *take_mutex(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return NULL;
}

FRAME void *take_rwlock(void *rwlock) {
    pthread_rwlock_wrlock(rwlock);
    pthread_rwlock_unlock(rwlock);
    return NULL;
}

int main(void) {
    pthread_mutex_t *heap_lock = calloc(1, sizeof(pthread_mutex_t));
    pthread_mutex_t *mutexes[] = {&initialized_lock, &orders_lock, &big_table.lock, heap_lock};
    const char *names[] = {"initialized", "orders", "table", "heap"};
    pthread_t threads[6];
    for (int i = 0; i < 4; i++) {
        pthread_mutex_lock(mutexes[i]);
        threads[i] = thread_start(names[i], take_mutex, mutexes[i]);
    }
    /* The first writer and the second wait on different words of it. */
    pthread_rwlock_rdlock(&prices_lock);
    threads[4] = thread_start("prices-1", take_rwlock, &prices_lock);
    threads[5] = thread_start("prices-2", take_rwlock, &prices_lock);
    printf("%p\n", (void *)heap_lock);
    fflush(stdout);

    getchar();
    for (int i = 0; i < 4; i++)
        pthread_mutex_unlock(mutexes[i]);
    pthread_rwlock_unlock(&prices_lock);
    for (int i = 0; i < 6; i++)
        pthread_join(threads[i], NULL);
    free(heap_lock);
    return 0;
}
