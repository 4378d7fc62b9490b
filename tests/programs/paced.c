/* paced: computes for 20 ms and sleeps for 30 ms, in turns, until its input is closed. Prints the
 * nanoseconds that it computed, that it asked to sleep, and that it was off the CPU in all. */
#include <poll.h>

#include "workload.h"

#define WORK_NS (20 * NS_PER_MS)
#define REST_NS (30 * NS_PER_MS)

FRAME int64_t work(void) {
    return burn_ns(WORK_NS);
}

FRAME int64_t rest(void) {
    sleep_ns(REST_NS);
    return REST_NS;
}

/* Goes up only while the thread is off the CPU. */
static int64_t waited_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC) - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

int main(void) {
    int64_t work_ns = 0, rest_ns = 0, before_ns = waited_ns();
    do {
        work_ns += work();
        rest_ns += rest();
    } while (poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 0);
    printf("work %ld\nrest %ld\nwaited %ld\n", work_ns, rest_ns, waited_ns() - before_ns);
    return 0;
}
