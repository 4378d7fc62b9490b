/* lives MS: threads that spend so many milliseconds in different ways. Prints the name and tid of
 * each, and the microseconds that it lived, from before it was created, and that it ran. The two
 * spinners share a CPU, and the migrant is moved to another during each of its sleeps. */
#include <sched.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

static cpu_set_t allowed;
static int64_t end_ns;
static int to_migrant[2];

struct life {
    const char *name;
    void (*step)(void);
    bool pinned;
    pid_t tid;
    pthread_t thread;
    int64_t born_ns, died_ns, ran_ns;
};

FRAME void spin(void) {
    for (int i = 0; i < 200000; i++)
        __asm__ volatile("");
}

FRAME void nap(void) {
    sleep_ns(NS_PER_MS);
}

FRAME void sleep_throughout(void) {
    sleep_ns(end_ns - clock_read_ns(CLOCK_MONOTONIC));
}

FRAME void alternate(void) {
    burn_ns(2 * NS_PER_MS);
    sleep_ns(random() % (20 * NS_PER_MS));
}

FRAME void await_move(void) {
    if (read(to_migrant[0], &(char){0}, 1) < 0)
        abort();
}

static void *live(void *context) {
    struct life *life = context;
    /* Its creator may not have named it yet, and the tests select its first step by name too. */
    pthread_setname_np(pthread_self(), life->name);
    life->tid = gettid();
    while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
        life->step();
    life->died_ns = clock_read_ns(CLOCK_MONOTONIC);
    life->ran_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

/* To the allowed CPU after this one, which it returns. */
static int move(pthread_t thread, int cpu) {
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, &allowed));
    cpu_set_t one = {0};
    CPU_SET(cpu, &one);
    pthread_setaffinity_np(thread, sizeof(one), &one);
    return cpu;
}

int main(int argc, char **argv) {
    struct life lives[] = {
        {"migrant", .step = await_move},
        {"napper", .step = nap},
        {"sleeper", .step = sleep_throughout},
        {"mixer", .step = alternate},
        {"spinner1", .step = spin, .pinned = true},
        {"spinner2", .step = spin, .pinned = true},
    };
    const struct life *end = lives + sizeof(lives) / sizeof(*lives);
    if (sched_getaffinity(0, sizeof(allowed), &allowed) || pipe(to_migrant))
        abort();
    /* With slack, the sampling timer of another test's daemon ends one nap in twenty. It has the
     * same period as ours, so if it is just ahead, all of those wake-ups are sampled. */
    prctl(PR_SET_TIMERSLACK, 1);
    end_ns = clock_read_ns(CLOCK_MONOTONIC) + argument(argc, argv, 1) * NS_PER_MS;
    for (struct life *life = lives; life < end; life++) {
        life->born_ns = clock_read_ns(CLOCK_MONOTONIC);
        life->thread = thread_start(life->name, live, life);
        if (life->pinned)
            move(life->thread, -1);
    }

    for (int cpu = -1; clock_read_ns(CLOCK_MONOTONIC) < end_ns;) {
        sleep_ns(30 * NS_PER_MS);
        cpu = move(lives[0].thread, cpu);
        if (write(to_migrant[1], "", 1) != 1)
            abort();
    }
    close(to_migrant[1]);
    for (const struct life *life = lives; life < end; life++) {
        pthread_join(life->thread, NULL);
        printf("%s %d %ld %ld\n", life->name, life->tid, (life->died_ns - life->born_ns) / 1000,
               life->ran_ns / 1000);
    }
    return 0;
}
