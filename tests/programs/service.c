/* service MILLISECONDS EXTRA: a steady load for that long. Of its CPU time A takes 20% itself and
 * calls B for 50%, and C takes 30%. With EXTRA, C takes that many percent more on top. */
#include "workload.h"

/* A round computes for 100 of these in ROUND_NS, which leaves room to keep pace on a busy host. */
#define PERCENT_NS 70000
#define ROUND_NS (23 * NS_PER_MS)

/* What a function overshot in one round, it leaves out of the next. */
#define WORK(percent)                    \
    do {                                 \
        static int64_t owed_ns;          \
        owed_ns += (percent)*PERCENT_NS; \
        owed_ns -= burn_ns(owed_ns);     \
    } while (0)

FRAME void B(void) {
    WORK(50L);
}

FRAME void A(void) {
    WORK(20L);
    B();
}

FRAME void C(long extra) {
    WORK(30 + extra);
}

FRAME void rest(int64_t until_ns) {
    int64_t left_ns = until_ns - clock_read_ns(CLOCK_MONOTONIC);
    if (left_ns > 0)
        sleep_ns(left_ns);
}

int main(int argc, char **argv) {
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    int64_t end_ns = start_ns + argument(argc, argv, 1) * NS_PER_MS;
    for (int64_t due_ns = start_ns + ROUND_NS; due_ns < end_ns; due_ns += ROUND_NS) {
        A();
        C(argument(argc, argv, 2));
        rest(due_ns);
    }
    return 0;
}
