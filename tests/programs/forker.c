/* forker CHILDREN: forks so many, one after another, and each exits at once. Prints the
 * nanoseconds of CPU time that it and they took, and their page faults. */
#include "workload.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (long left = argument(argc, argv, 1); left > 0; left--) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        if (child < 0 || waitpid(child, NULL, 0) < 0)
            return 1;
    }
    struct rusage own, usage;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &usage);
    int64_t children_us = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
                          usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    printf("%ld %ld\n", 1000 * children_us + clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
           own.ru_minflt + usage.ru_minflt);
    return 0;
}
