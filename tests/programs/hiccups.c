/* hiccups STEADY_MS [SLOW_MS...]: a client makes short calls to a server thread without a pause.
 * After STEADY_MS, the server takes each SLOW_MS for one call, with short calls between them.
 * Prints each slow call's start and end by the wall clock and the time that the client was blocked
 * in it, in nanoseconds; then the number of short calls. */
#include <sched.h>
#include <unistd.h>

#include "workload.h"

/* A thread is promised one exact long wait a second. More depend on an allowance, which at the
 * least budget a busy machine's waits for a CPU can use up. */
#define BETWEEN_MS 1100

static int requests[2], replies[2];

static void *serve(void *unused) {
    for (long ms; read(requests[0], &ms, sizeof(ms)) == sizeof(ms);) {
        if (ms)
            sleep_ns(ms * NS_PER_MS);
        if (write(replies[1], "", 1) != 1)
            abort();
    }
    return unused;
}

FRAME void call(long ms) {
    char reply;
    if (write(requests[1], &ms, sizeof(ms)) != sizeof(ms) || read(replies[0], &reply, 1) != 1)
        abort();
}

FRAME long short_calls(long ms) {
    long count = 0;
    int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + ms * NS_PER_MS;
    for (; clock_read_ns(CLOCK_MONOTONIC) < end_ns; count++)
        call(0);
    return count;
}

FRAME void slow_call(long ms) {
    int64_t queued_ns = own_queued_ns(), start_ns = clock_read_ns(CLOCK_REALTIME);
    call(ms);
    int64_t end_ns = clock_read_ns(CLOCK_REALTIME);
    queued_ns = own_queued_ns() - queued_ns;
    printf("%ld %ld %ld\n", start_ns, end_ns, end_ns - start_ns - queued_ns);
}

int main(int argc, char **argv) {
    /* On one CPU, each call is sure to wait, and none has to wake an idle processor. */
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) || pipe(requests) || pipe(replies))
        abort();
    thread_start("server", serve, NULL);
    long count = short_calls(argument(argc, argv, 1));
    for (int i = 2; i < argc; i++) {
        slow_call(argument(argc, argv, i));
        count += short_calls(BETWEEN_MS);
    }
    printf("%ld\n", count);
    return 0;
}
