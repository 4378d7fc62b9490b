/* The least JIT compiler: prints the address of the code that it made, and for each line on stdin
 * runs that for so many milliseconds of CPU time. */
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

static const uint8_t count_down[] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0xff, 0xcf,       /* 1: dec %edi */
    0x75, 0xfc,       /* jnz 1b */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

int main(void) {
    void *code = mmap(NULL, sizeof(count_down), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        abort();
    memcpy(code, count_down, sizeof(count_down));
    printf("%p\n", code);
    fflush(stdout);
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        int64_t end = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + strtol(line, NULL, 10) * NS_PER_MS;
        while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end)
            ((void (*)(int))code)(1000000);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
