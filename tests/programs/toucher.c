/* toucher MEBIBYTES: one function touches that much new memory, and another a twentieth of it.
 * Prints the page faults of each. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "workload.h"

#define PAGE_BYTES 4096

static inline __attribute__((always_inline)) long touch(size_t bytes) {
    struct rusage before, after;
    volatile char *area =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        abort();
    madvise((void *)area, bytes, MADV_NOHUGEPAGE);
    getrusage(RUSAGE_SELF, &before);
    for (size_t at = 0; at < bytes; at += PAGE_BYTES)
        area[at] = 1;
    getrusage(RUSAGE_SELF, &after);
    munmap((void *)area, bytes);
    return after.ru_minflt - before.ru_minflt;
}

FRAME long touch_little(size_t bytes) {
    return touch(bytes);
}

FRAME long touch_much(size_t bytes) {
    return touch(bytes);
}

int main(int argc, char **argv) {
    size_t bytes = (size_t)argument(argc, argv, 1) << 20;
    long little = touch_little(bytes / 20);
    printf("touch_little %ld\ntouch_much %ld\n", little, touch_much(bytes));
    return 0;
}
