/* spinners N MS: N threads spin on each CPU, and stay on it, for so long. */
#include <sched.h>
#include <unistd.h>

#include "workload.h"

static pthread_barrier_t all_pinned;
static int64_t length_ns;

FRAME void *spin(void *unused) {
    pthread_barrier_wait(&all_pinned);
    int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + length_ns;
    while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
        continue;
    return unused;
}

int main(int argc, char **argv) {
    long cpus = sysconf(_SC_NPROCESSORS_ONLN), count = cpus * argument(argc, argv, 1);
    length_ns = argument(argc, argv, 2) * NS_PER_MS;
    if (pthread_barrier_init(&all_pinned, NULL, count + 1))
        abort();
    for (long i = 0; i < count; i++) {
        cpu_set_t one = {0};
        CPU_SET(i % cpus, &one);
        if (pthread_setaffinity_np(thread_start("spinner", spin, NULL), sizeof(one), &one))
            abort();
    }
    pthread_barrier_wait(&all_pinned);
    pthread_exit(NULL);
}
