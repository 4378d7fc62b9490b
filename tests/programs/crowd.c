/* crowd THREADS: so many threads sleep in doze(). Prints a line once all have started. At the
 * end of its input they wake and exit, some thousands a second. */
#include "workload.h"

#include <pthread.h>
#include <semaphore.h>

#define STACK_BYTES 32768

static sem_t alarm_clock;

FRAME void *doze(void *unused) {
    sem_wait(&alarm_clock);
    return unused;
}

int main(int argc, char **argv) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sem_init(&alarm_clock, 0, 0);
    long threads = argument(argc, argv, 1);
    for (long left = threads; left > 0; left--) {
        pthread_t thread;
        if (pthread_create(&thread, &attributes, doze, NULL))
            return 1;
    }
    puts("started");
    fflush(stdout);
    if (getchar() != EOF)
        return 1;
    for (long left = threads; left > 0; left--) {
        sem_post(&alarm_clock);
        sleep_ns(NS_PER_MS / 20);
    }
    return 0;
}
