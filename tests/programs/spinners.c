/* spinners N MS: N threads spin on each CPU, and stay on it, for so long. Prints the nanoseconds
 * that the kernel says they were queued. */
#include <sched.h>
#include <unistd.h>

#include "workload.h"

static pthread_barrier_t all_pinned;
static int64_t end_ns, queued_ns;

FRAME void *spin(void *unused) {
    pthread_barrier_wait(&all_pinned);
    while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
        continue;
    __atomic_fetch_add(&queued_ns, own_queued_ns(), __ATOMIC_RELAXED);
    pthread_setname_np(pthread_self(), "measured");
    return unused;
}

int main(int argc, char **argv) {
    long cpus = sysconf(_SC_NPROCESSORS_ONLN), count = cpus * argument(argc, argv, 1);
    pthread_t *threads = calloc(count, sizeof(*threads));
    if (!threads || pthread_barrier_init(&all_pinned, NULL, count + 1))
        abort();
    for (long i = 0; i < count; i++) {
        cpu_set_t one = {0};
        CPU_SET(i % cpus, &one);
        threads[i] = thread_start("spinner", spin, NULL);
        if (pthread_setaffinity_np(threads[i], sizeof(one), &one))
            abort();
    }
    end_ns = clock_read_ns(CLOCK_MONOTONIC) + argument(argc, argv, 2) * NS_PER_MS;
    pthread_barrier_wait(&all_pinned);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("queued %ld\n", queued_ns);
    free(threads);
    return 0;
}
