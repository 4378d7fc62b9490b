/* crowd THREADS: so many threads sleep in doze(). Prints a line once all have started, and ends
 * with its input. */
#include "workload.h"

#include <pthread.h>
#include <unistd.h>

#define STACK_BYTES 32768

FRAME void *doze(void *unused) {
    pause();
    return unused;
}

int main(int argc, char **argv) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (long left = argument(argc, argv, 1); left > 0; left--) {
        pthread_t thread;
        if (pthread_create(&thread, &attributes, doze, NULL))
            return 1;
    }
    puts("started");
    fflush(stdout);
    return getchar() != EOF;
}
