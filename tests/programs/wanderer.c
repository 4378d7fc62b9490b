/* wanderer DEPTH MS: two threads compute for so much CPU time in all at the end of random paths of
 * calls, so that nearly every sample has a new stack. Prints the nanoseconds that they took. */
#include "tests/support/random.h"
#include "workload.h"

static _Thread_local uint64_t seed;
static long full_depth;
static int64_t wanted_ns;
static void (*const turns[16])(long depth);

/* Long enough for nine tenths of the time, even where a mispredicted call is slow. */
FRAME void arrive(void) {
    for (int i = 0; i < 300000; i++)
        __asm__ volatile("");
}

#define TURN(number)                                   \
    FRAME void turn_##number(long depth) {             \
        if (depth)                                     \
            turns[random_below(&seed, 16)](depth - 1); \
        else                                           \
            arrive();                                  \
    }
#define EACH_TURN(DO) \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(a) DO(b) DO(c) DO(d) DO(e) DO(f)
#define ADDRESS(number) turn_##number,

EACH_TURN(TURN) // NOLINT(misc-no-recursion)
static void (*const turns[16])(long depth) = {EACH_TURN(ADDRESS)};

FRAME void *wander(void *unused) {
    seed = clock_read_ns(CLOCK_REALTIME);
    while (clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) < wanted_ns)
        for (int i = 0; i < 100; i++)
            turn_0(full_depth);
    return unused;
}

int main(int argc, char **argv) {
    full_depth = argument(argc, argv, 1);
    wanted_ns = argument(argc, argv, 2) * NS_PER_MS;
    pthread_t other = thread_start("wanderer", wander, NULL);
    wander(NULL);
    pthread_join(other, NULL);
    printf("spent %ld\n", clock_read_ns(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
