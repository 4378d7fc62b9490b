/* rally MS: two threads, each on a CPU of its own, pass a byte to and fro for so long. Prints for
 * one of them its tid, and the nanoseconds that it lived and that the kernel says it was queued. */
#include <sched.h>
#include <unistd.h>

#include "workload.h"

static int there[2], back[2];
static cpu_set_t allowed;
static int64_t born_ns;

/* To the first allowed CPU, or the last. */
static void pin(int step) {
    int cpu = step > 0 ? 0 : CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &allowed))
        cpu += step;
    cpu_set_t one = {0};
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof(one), &one);
}

FRAME void *answer(void *unused) {
    pin(-1);
    for (char byte; read(there[0], &byte, 1) == 1;)
        if (write(back[1], &byte, 1) != 1)
            abort();
    int64_t queued_ns = own_queued_ns(), lived_ns = clock_read_ns(CLOCK_MONOTONIC) - born_ns;
    printf("tid %d\nlived %ld\nqueued %ld\n", gettid(), lived_ns, queued_ns);
    return unused;
}

FRAME void serve(int64_t end_ns) {
    for (char byte = 0; clock_read_ns(CLOCK_MONOTONIC) < end_ns;)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            abort();
    close(there[1]);
}

int main(int argc, char **argv) {
    if (sched_getaffinity(0, sizeof(allowed), &allowed) || pipe(there) || pipe(back))
        abort();
    born_ns = clock_read_ns(CLOCK_MONOTONIC);
    pthread_t other = thread_start("answerer", answer, NULL);
    pin(1);
    serve(born_ns + argument(argc, argv, 1) * NS_PER_MS);
    pthread_join(other, NULL);
    return 0;
}
