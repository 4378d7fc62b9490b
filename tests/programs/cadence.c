/* cadence THREADS PERIOD_US BUSY_US SPACING_US RUNS: each thread computes for BUSY_US in every
 * period of the monotonic clock, SPACING_US after the thread before. Prints each one's CPU time. */
#include "workload.h"

#define THREADS_MAX 64
#define NS_PER_S (1000 * NS_PER_MS)

static int64_t period_ns, busy_ns, runs;

struct job {
    pthread_t thread;
    char name[16];
    int64_t first_ns, spent_ns;
};

FRAME void *run_job(void *context) {
    struct job *job = context;
    for (int64_t run = 0; run < runs; run++) {
        int64_t due = job->first_ns + run * period_ns;
        struct timespec time = {due / NS_PER_S, due % NS_PER_S};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        burn_ns(busy_ns);
    }
    job->spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

int main(int argc, char **argv) {
    static struct job jobs[THREADS_MAX];
    int count = (int)argument(argc, argv, 1);
    period_ns = argument(argc, argv, 2) * 1000;
    busy_ns = argument(argc, argv, 3) * 1000;
    int64_t spacing_ns = argument(argc, argv, 4) * 1000;
    runs = argument(argc, argv, 5);
    if (count > THREADS_MAX)
        return 2;

    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC) + period_ns;
    for (int i = 0; i < count; i++) {
        jobs[i].first_ns = start_ns + i * spacing_ns;
        snprintf(jobs[i].name, sizeof(jobs[i].name), "job%d", i);
        jobs[i].thread = thread_start(jobs[i].name, run_job, &jobs[i]);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(jobs[i].thread, NULL);
        printf("%s %lld\n", jobs[i].name, (long long)jobs[i].spent_ns);
    }
    return 0;
}
