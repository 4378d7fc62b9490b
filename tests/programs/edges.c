/* edges ROUNDS: threads whose waits begin where no hook is. Prints nanoseconds.
 *
 * `napper` computes and then sleeps briefly, so many times. As often, the main thread computes and
 * then starts a `newborn`, which ends at once. */
#include <signal.h>
#include <unistd.h>

#include "workload.h"

#define NAP_NS 200000

/* Without a system call, which would bring the scheduler's clock up to date. */
static void compute_ns(int64_t ns) {
    for (int64_t end = clock_read_ns(CLOCK_MONOTONIC) + ns; clock_read_ns(CLOCK_MONOTONIC) < end;)
        continue;
}

static long rounds;
static int64_t napped_ns;

static void *nap(void *unused) {
    for (long left = rounds; left > 0; left--) {
        compute_ns(5 * NS_PER_MS);
        int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
        sleep_ns(NAP_NS);
        napped_ns += clock_read_ns(CLOCK_MONOTONIC) - began_ns;
    }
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
    int64_t lived_ns = 0;
    for (long left = rounds; left > 0; left--) {
        compute_ns(3 * NS_PER_MS);
        lived_ns += newborn_lived_ns();
    }
    printf("asked %ld\nnapped %ld\nnewborns_lived %ld\n", rounds * NAP_NS, napped_ns, lived_ns);
    return 0;
}
