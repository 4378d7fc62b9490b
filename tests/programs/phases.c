/* phases MS: computes in first() and second(), sleeps in nap(), and computes in last(), each for so
 * many milliseconds. Prints each one's name, start and end, in nanoseconds since 1970. */
#include "workload.h"

FRAME void first(int64_t ns) {
    burn_ns(ns);
}

FRAME void second(int64_t ns) {
    burn_ns(ns);
}

FRAME void nap(int64_t ns) {
    sleep_ns(ns);
}

FRAME void last(int64_t ns) {
    burn_ns(ns);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(int64_t ns);
    } phases[] = {{"first", first}, {"second", second}, {"nap", nap}, {"last", last}};
    for (size_t i = 0; i < sizeof(phases) / sizeof(*phases); i++) {
        int64_t start_ns = clock_read_ns(CLOCK_REALTIME);
        phases[i].run(argument(argc, argv, 1) * NS_PER_MS);
        printf("%s %ld %ld\n", phases[i].name, start_ns, clock_read_ns(CLOCK_REALTIME));
    }
    return 0;
}
