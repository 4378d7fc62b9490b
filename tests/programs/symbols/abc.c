/* abc MILLISECONDS: A spends 20% of that much CPU time itself and calls B, which spends 50%; C
 * spends 30% in two inlined functions. The tests find lines by the comments in capitals. */
#include "../workload.h"

#define ROUNDS 10
#define SPINS 1000000
#define INLINED static inline __attribute__((always_inline))

static int64_t percent_ns;
static volatile uint64_t sink;

INLINED int64_t cpu_ns(void) {
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

FRAME void B(void) {
    int64_t end_ns = cpu_ns() + 50 * percent_ns;
    sink = 1; /* BEFORE THE LOOP */
    while (cpu_ns() < end_ns)
        for (int i = 0; i < SPINS; i++) /* LOOP OF B */
            sink = sink * 3 + 1;        /* LOOP OF B */
}

FRAME void A(void) {
    for (int64_t end_ns = cpu_ns() + 20 * percent_ns; cpu_ns() < end_ns;)
        for (int i = 0; i < SPINS; i++)
            sink = sink * 5 + 1;
    B(); /* CALL OF B */
    sink = 2;
}

INLINED void stir(void) {
    for (int i = 0; i < SPINS; i++) /* LOOP OF STIR */
        sink = sink * 7 + 1;        /* LOOP OF STIR */
}

INLINED void mix(int64_t end_ns) {
    while (cpu_ns() < end_ns)
        stir();
}

FRAME void C(void) {
    mix(cpu_ns() + 30 * percent_ns); /* CALL OF MIX */
}

int main(int argc, char **argv) {
    percent_ns = argument(argc, argv, 1) * NS_PER_MS / 100 / ROUNDS;
    for (int round = 0; round < ROUNDS; round++) {
        A();
        C();
    }
    return 0;
}
