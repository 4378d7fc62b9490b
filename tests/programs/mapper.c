/* mapper MAPPINGS MILLISECONDS: makes so many executable mappings of its own file, then computes in
 * churn() while it changes others. Prints how often it blocked there, as it would for anyone who
 * read its mappings under their lock, and the nanoseconds of CPU time that it took. */
#include "workload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static long times_blocked(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

FRAME int64_t churn(int64_t wanted_ns) {
    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns = 0;
    for (; spent_ns < wanted_ns; spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns)
        for (int i = 0; i < 100; i++)
            munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    return spent_ns;
}

int main(int argc, char **argv) {
    int fd = open("/proc/self/exe", O_RDONLY);
    for (long left = argument(argc, argv, 1); left > 0; left--)
        if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
            return 1;
    long before = times_blocked();
    int64_t spent_ns = churn(argument(argc, argv, 2) * NS_PER_MS);
    printf("%ld %ld\n", times_blocked() - before, spent_ns);
    return 0;
}
