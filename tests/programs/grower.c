/* Grows its memory in each way, and in some that are no growth. It prints the bytes of each. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/workload.h"

#define MIB (1UL << 20)
#define USABLE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void check(int holds) {
    if (!holds)
        abort();
}

FRAME void by_brk(void) {
    for (int i = 0; i < 10; i++)
        check(sbrk(MIB) != MAP_FAILED);
}

FRAME void shrinking(char *mapping) {
    check(sbrk(-(intptr_t)MIB) != MAP_FAILED && mremap(mapping, 7 * MIB, MIB, 0) == mapping);
}

FRAME void failing(void) {
    check(sbrk(1L << 46) == MAP_FAILED);
    check(mmap(NULL, 1UL << 60, USABLE, ANONYMOUS, -1, 0) == MAP_FAILED);
}

FRAME char *by_mmap(void) {
    return mmap(NULL, 3 * MIB - 100, USABLE, ANONYMOUS, -1, 0);
}

FRAME char *by_mremap(char *mapping) {
    return mremap(mapping, 3 * MIB, 7 * MIB, MREMAP_MAYMOVE);
}

FRAME char *reserving(void) {
    return mmap(NULL, 64 * MIB, PROT_NONE, ANONYMOUS, -1, 0);
}

FRAME void by_mprotect(char *reserved) {
    check(mprotect(reserved, 5 * MIB, USABLE) == 0);
}

FRAME void by_fixed(char *reserved) {
    check(mmap(reserved + 8 * MIB, 2 * MIB, USABLE, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
}

FRAME void by_widening(char *reserved) {
    check(mprotect(reserved, 12 * MIB, USABLE) == 0);
}

FRAME void replacing(char *usable) {
    check(mmap(usable, MIB, USABLE, ANONYMOUS | MAP_FIXED, -1, 0) == usable);
    check(mprotect(usable, MIB, PROT_READ) == 0);
}

int main(void) {
    by_brk();
    shrinking(by_mremap(by_mmap()));
    failing();
    char *reserved = reserving();
    by_mprotect(reserved);
    by_fixed(reserved);
    by_widening(reserved);
    replacing(reserved);
    printf("by_brk %lu\nby_mmap %lu\nby_mremap %lu\nby_mprotect %lu\nby_fixed %lu\n", 10 * MIB,
           3 * MIB, 4 * MIB, 5 * MIB, 2 * MIB);
    printf("by_widening %lu\n", 5 * MIB);
    return 0;
}
