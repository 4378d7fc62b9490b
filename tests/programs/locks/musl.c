/* Blocks a thread for good on a mutex, a condition and a join. With musl, the last two have the
 * futex arguments of glibc's mutex. */
#include <unistd.h>

#include "../workload.h"

static void *take(void *mutex) {
    pthread_mutex_lock(mutex);
    abort();
}

static void *await(void *condition) {
    static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&guard);
    pthread_cond_wait(condition, &guard);
    abort();
}

static void *join(void *thread) {
    pthread_join(*(pthread_t *)thread, NULL);
    abort();
}

int main(void) {
    static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&held);
    pthread_t taker = thread_start("mutex", take, &held);
    thread_start("condition", await, &never);
    thread_start("join", join, &taker);
    pause();
}
