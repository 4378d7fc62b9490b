/* edges ROUNDS: threads whose waits begin where no hook is. Prints nanoseconds.
 *
 * `napper` computes and then sleeps briefly, so many times. `reaper` does the same beside a rival
 * on its CPU, but polls for a child. The kernel does that in the state of a sleeper, and may
 * preempt it so. As often, the main thread computes and then starts a `newborn`, which ends at
 * once. */
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define NAP_NS 200000
#define RESTING 200 /* threads, through all of which a poll for a child must look */

/* Without a system call, which would bring the scheduler's clock up to date. */
static void compute_ns(int64_t ns) {
    for (int64_t end = clock_read_ns(CLOCK_MONOTONIC) + ns; clock_read_ns(CLOCK_MONOTONIC) < end;)
        continue;
}

static long rounds;
static int64_t napped_ns, reaper_napped_ns;
static _Atomic bool reaped;

/* Returns the time that it was on no run queue, or more. */
static int64_t nap_ns(void) {
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC), queued_ns = own_queued_ns();
    sleep_ns(NAP_NS);
    queued_ns = own_queued_ns() - queued_ns;
    return clock_read_ns(CLOCK_MONOTONIC) - began_ns - queued_ns;
}

static void *nap(void *unused) {
    for (long left = rounds; left > 0; left--) {
        compute_ns(5 * NS_PER_MS);
        napped_ns += nap_ns();
    }
    return unused;
}

static void *compete(void *unused) {
    while (!reaped)
        continue;
    return unused;
}

static void *rest(void *unused) {
    pause();
    return unused;
}

static void *reap(void *unused) {
    for (int i = 0; i < RESTING; i++)
        pthread_detach(thread_start("resting", rest, NULL));
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    pthread_detach(thread_start("rival", compete, NULL));
    for (long left = rounds; left > 0; left--) {
        int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + 10 * NS_PER_MS;
        while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
            waitpid(-1, NULL, WNOHANG);
        reaper_napped_ns += nap_ns();
    }
    reaped = true;
    return unused;
}

static void *be_born(void *tid) {
    *(pid_t *)tid = gettid();
    pthread_setname_np(pthread_self(), "newborn");
    return NULL;
}

/* A thread that has been joined is still on its way out. */
static int64_t newborn_lived_ns(void) {
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
    pthread_t thread;
    pid_t tid;
    if (pthread_create(&thread, NULL, be_born, &tid) || pthread_join(thread, NULL))
        abort();
    do
        sleep_ns(NAP_NS);
    while (tgkill(getpid(), tid, 0) == 0);
    return clock_read_ns(CLOCK_MONOTONIC) - began_ns;
}

int main(int argc, char **argv) {
    rounds = argument(argc, argv, 1);
    pthread_join(thread_start("napper", nap, NULL), NULL);
    pthread_join(thread_start("reaper", reap, NULL), NULL);
    printf("reaper_napped %ld\n", reaper_napped_ns);
    int64_t lived_ns = 0;
    for (long left = rounds; left > 0; left--) {
        compute_ns(3 * NS_PER_MS);
        lived_ns += newborn_lived_ns();
    }
    printf("asked %ld\nnapped %ld\nnewborns_lived %ld\n", rounds * NAP_NS, napped_ns, lived_ns);
    return 0;
}
