/* pollers THREADS LIFE_MS ROUNDS: in each round, so many new threads sleep for 2 ms at a time until
 * their life is over. Prints the nanoseconds that they were off the CPU, all together. */
#include "workload.h"

#define THREADS_MAX 256

static int64_t life_ns;
static _Atomic int64_t waited_ns;

FRAME void *poll_briefly(void *birth) {
    int64_t born_ns = *(int64_t *)birth;
    while (clock_read_ns(CLOCK_MONOTONIC) < born_ns + life_ns)
        sleep_ns(2 * NS_PER_MS);
    waited_ns += clock_read_ns(CLOCK_MONOTONIC) - born_ns - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS_MAX];
    int64_t births_ns[THREADS_MAX];
    long count = argument(argc, argv, 1);
    life_ns = argument(argc, argv, 2) * NS_PER_MS;
    if (count > THREADS_MAX)
        abort();
    for (long rounds = argument(argc, argv, 3); rounds--;) {
        for (long i = 0; i < count; i++) {
            births_ns[i] = clock_read_ns(CLOCK_MONOTONIC);
            threads[i] = thread_start("poller", poll_briefly, &births_ns[i]);
        }
        for (long i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    printf("waited %ld\n", (long)waited_ns);
    return 0;
}
