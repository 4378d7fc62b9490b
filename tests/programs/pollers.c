/* pollers THREADS LIFE_MS ROUNDS: in each round, so many new threads sleep for 2 ms at a time until
 * their life is over. Prints the nanoseconds that they were off the CPU, all together. */
#include "workload.h"

#define THREADS_MAX 256

static int64_t life_ns;
static _Atomic int64_t waited_ns;

FRAME void *poll_briefly(void *unused) {
    int64_t born_ns = clock_read_ns(CLOCK_MONOTONIC), now_ns = born_ns;
    int64_t ran_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (; now_ns < born_ns + life_ns; now_ns = clock_read_ns(CLOCK_MONOTONIC))
        sleep_ns(2 * NS_PER_MS);
    waited_ns += now_ns - born_ns - (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - ran_before_ns);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS_MAX];
    long count = argument(argc, argv, 1);
    life_ns = argument(argc, argv, 2) * NS_PER_MS;
    if (count > THREADS_MAX)
        abort();
    for (long rounds = argument(argc, argv, 3); rounds--;) {
        for (long i = 0; i < count; i++)
            threads[i] = thread_start("poller", poll_briefly, NULL);
        for (long i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    printf("waited %ld\n", (long)waited_ns);
    return 0;
}
