/* leaker ROUNDS PAUSE_US: one function churns memory and another leaks into the same pages. With 0
 * rounds it goes on for ever. It prints the bytes that each allocated, and the time that it took.
 */
#include <string.h>

#include "tests/programs/workload.h"

#define CHURNED_BLOCKS 16
#define CHURNED_BYTES 4000
#define LEAKED_BYTES 200

static unsigned long churned, leaked;
static void *volatile last;

FRAME void churn(void) {
    void *blocks[CHURNED_BLOCKS];
    for (int i = 0; i < CHURNED_BLOCKS; i++) {
        last = blocks[i] = memset(malloc(CHURNED_BYTES), i + 1, CHURNED_BYTES);
        churned += CHURNED_BYTES;
    }
    for (int i = 0; i < CHURNED_BLOCKS; i++)
        free(blocks[i]);
}

FRAME void leak(void) {
    last = memset(malloc(LEAKED_BYTES), 1, LEAKED_BYTES);
    leaked += LEAKED_BYTES;
}

int main(int argc, char **argv) {
    long rounds = argument(argc, argv, 1), pause_us = argument(argc, argv, 2);
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    for (long round = 0; !rounds || round < rounds; round++) {
        churn();
        leak();
        if (pause_us)
            sleep_ns(1000 * pause_us);
    }
    printf("churn %lu\nleak %lu\nns %ld\n", churned, leaked,
           (long)(clock_read_ns(CLOCK_MONOTONIC) - start_ns));
    return 0;
}
