/* moved KIND MS: replaces the mapping of its own hot code by a copy, as programs do to put their
 * text in huge pages, and computes there for so much CPU time. KIND is "private" or "shared". */
#include "../workload.h"

#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096

__attribute__((aligned(PAGE_BYTES))) FRAME void inner(int64_t wanted_ns) {
    burn_ns(wanted_ns);
}

FRAME void outer(int64_t wanted_ns) {
    inner(wanted_ns);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    int64_t wanted_ns = argument(argc, argv, 2) * NS_PER_MS;
    int flags = MAP_ANONYMOUS | (strcmp(argv[1], "shared") ? MAP_PRIVATE : MAP_SHARED);
    void *copy = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    if (copy == MAP_FAILED)
        abort();
    memcpy(copy, (void *)inner, PAGE_BYTES);
    if (mremap(copy, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, inner) == MAP_FAILED)
        abort();
    outer(wanted_ns);
    return 0;
}
