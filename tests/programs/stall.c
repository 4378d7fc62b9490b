/* stall TRIPS: a client makes so many short calls to a server thread, which once takes 1.5 s.
 * Prints the nanoseconds that the client was off the CPU in the short calls, and in the slow one.
 */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "workload.h"

#define STALL_NS (1500 * NS_PER_MS)

static int requests[2], replies[2];

static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "server");
    for (char request; read(requests[0], &request, 1) == 1;) {
        if (request == 's')
            sleep_ns(STALL_NS);
        if (write(replies[1], &request, 1) != 1)
            abort();
    }
    return unused;
}

FRAME void call(char request) {
    if (write(requests[1], &request, 1) != 1 || read(replies[0], &request, 1) != 1)
        abort();
}

/* Goes up only while the thread is off the CPU. */
static int64_t waited_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC) - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

FRAME int64_t short_calls(long count) {
    int64_t before = waited_ns();
    for (long i = 0; i < count; i++)
        call('q');
    return waited_ns() - before;
}

FRAME int64_t slow_call(void) {
    int64_t before = waited_ns();
    call('s');
    return waited_ns() - before;
}

int main(int argc, char **argv) {
    long trips = argument(argc, argv, 1);
    /* On one CPU, each call is sure to wait, and none has to wake an idle processor. */
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    pthread_t server;
    if (sched_setaffinity(0, sizeof(one), &one) || pipe(requests) || pipe(replies) ||
        pthread_create(&server, NULL, serve, NULL))
        abort();
    int64_t short_ns = short_calls(trips / 2);
    int64_t slow_ns = slow_call();
    short_ns += short_calls(trips / 2);
    printf("short_calls %ld\nslow_call %ld\n", short_ns, slow_ns);
    return 0;
}
