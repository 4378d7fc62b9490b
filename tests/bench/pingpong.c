/* Two threads on one CPU pass a byte through pipes, so that every pass is a context switch. For
 * each number on stdin it makes that many round trips, and prints the CPU seconds a switch. */
#include <err.h>
#include <pthread.h>
#include <sched.h>

#include "base/memory.h"
#include "base/units.h"

static int there[2], back[2];

static void *echo(__attribute__((unused)) void *unused) {
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
        continue;
    return NULL;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    int cpu = sched_getcpu();
    CPU_SET(cpu, &one);
    pthread_t thread;
    if (sched_setaffinity(0, sizeof(one), &one) < 0 || pipe(there) < 0 || pipe(back) < 0 ||
        pthread_create(&thread, NULL, echo, NULL))
        err(1, "cannot start");

    for (char line[32], byte = 0; fgets(line, sizeof(line), stdin);) {
        long trips = strtol(line, NULL, 10);
        int64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        for (long trip = 0; trip < trips; trip++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                err(1, "cannot pass the byte");
        double spent_ns = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
        printf("%g\n", spent_ns / NS_PER_S / (double)(2 * trips));
        fflush(stdout);
    }
    return 0;
}
