/* callers THREADS CALLS [wait]: each thread calls one function so often, in a cycle of three calls
 * from one caller and one from another. Every call asks the kernel for the parent's pid. With the
 * last argument, it then waits for the end of its input. */
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/workload.h"

#define THREADS_MAX 16

static long calls;

FRAME void counted(void) {
    syscall(SYS_getppid);
}

FRAME void often(void) {
    counted();
}

FRAME void seldom(void) {
    counted();
}

FRAME void *run(void *unused) {
    pthread_setname_np(pthread_self(), "caller"); /* its starter may come too late for that */
    for (long call = 0; call < calls; call++)
        (call % 4 ? often : seldom)();
    return unused;
}

int main(int argc, char **argv) {
    long count = argument(argc, argv, 1) % THREADS_MAX;
    calls = argument(argc, argv, 2);
    pthread_t threads[THREADS_MAX];
    for (long i = 0; i < count; i++)
        threads[i] = thread_start("caller", run, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return argc > 3 && getchar() != EOF;
}
