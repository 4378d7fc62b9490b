/* Which waits the kernel spares from sampling, on one simulated CPU at the highest threshold. */
#include "tests/unit/unit.h"

#include <math.h>

#include "base/memory.h"
#include "base/units.h"
#include "bpf/sched/long_waits.h"
#include "tests/support/random.h"

/* What docs/waits.md promises at the default budget. */
#define PER_SECOND 25
#define BURST 2000
#define PRICE_NS (NS_PER_S / PER_SECOND)
#define START_NS NS_PER_HOUR

static uint64_t points = 1;

INLINE __u32 estimator_random(void) {
    return random_next(&points) >> 32;
}

struct waiter {
    struct estimator estimator;
    struct wait_habit habit;
};

struct cpu {
    __u64 paid_at;
    uint64_t spared;
};

static struct waiter waiter_new(void) {
    struct waiter waiter = {.estimator.level = WAIT_LEVEL_MAX};
    estimator_begin(&waiter.estimator, WAIT_THRESHOLDS);
    return waiter;
}

/* The weight with which a wait that ends now is recorded. */
static uint64_t weigh(struct cpu *cpu, struct waiter *waiter, uint64_t length, uint64_t now) {
    uint64_t least = long_wait_least(&waiter->habit, cpu->paid_at, now);
    bool spared = long_wait_spare(&waiter->habit, &waiter->estimator, &cpu->paid_at, length, least,
                                  now, PRICE_NS);
    wait_habit_note(&waiter->habit, length);
    cpu->spared += spared;
    return spared ? length : estimator_weigh(&waiter->estimator, WAIT_THRESHOLDS, length, now, 1);
}

TEST(test_a_wait_of_ten_times_the_usual_is_exact_when_others_have_used_up_the_allowance) {
    static const int64_t usual_us[] = {10, 900, 5000, 7000, 20000, 60000};
    uint64_t lengths = 1;
    for (size_t i = 0; i < LENGTH(usual_us); i++) {
        struct waiter waiter = waiter_new();
        uint64_t usual = usual_us[i] * NS_PER_US, stall = MAX(10 * usual, LONG_WAIT_NS);
        uint64_t now = START_NS;
        for (int round = 0; round < 200; round++) {
            for (uint64_t until = now + 2 * NS_PER_S; now < until;) {
                uint64_t length = usual * 9 / 10 + random_below(&lengths, usual / 5);
                weigh(&(struct cpu){.paid_at = INT64_MAX}, &waiter, length, now += length);
            }
            struct cpu cpu = {.paid_at = INT64_MAX};
            assert_int_equal(weigh(&cpu, &waiter, stall, now += stall), stall);
        }
    }
}

TEST(test_all_long_waits_are_exact_while_they_are_fewer_than_the_allowance) {
    struct cpu cpu = {0};
    struct waiter waiter = waiter_new();
    for (uint64_t now = START_NS; now < START_NS + NS_PER_HOUR; now += LONG_WAIT_NS)
        assert_int_equal(weigh(&cpu, &waiter, LONG_WAIT_NS, now), LONG_WAIT_NS);
}

TEST(test_usual_long_waits_leave_the_burst_to_unusual_ones) {
    struct cpu cpu = {0};
    struct waiter ticker = waiter_new(), stalled = waiter_new();
    uint64_t now = START_NS;
    for (; now < START_NS + NS_PER_HOUR; now += NS_PER_MS)
        weigh(&cpu, &ticker, 100 * NS_PER_MS, now);
    for (int i = 0; i < BURST * 9 / 10; i++) {
        stalled.habit.usual_ms = 0;
        assert_int_equal(weigh(&cpu, &stalled, 300 * NS_PER_MS, now), 300 * NS_PER_MS);
    }
}

/* One wait in four is long, so all of those are unusual. Returns the estimate over the truth. */
static double storm(struct cpu *cpu, size_t threads, uint64_t seconds) {
    struct waiter waiters[100];
    uint64_t lengths = 1, now = START_NS;
    double truth = 0, estimate = 0;
    for (size_t i = 0; i < threads; i++)
        waiters[i] = waiter_new();
    for (; now < START_NS + seconds * NS_PER_S; now += 25 * NS_PER_MS)
        for (size_t i = 0; i < threads; i++) {
            uint64_t length = random_below(&lengths, 4) ? random_below(&lengths, NS_PER_MS)
                                                        : random_below(&lengths, 200 * NS_PER_MS);
            truth += (double)length;
            estimate += (double)weigh(cpu, &waiters[i], length, now);
        }
    return estimate / truth;
}

TEST(test_a_storm_of_unusual_waits_stays_within_the_bound) {
    struct cpu cpu = {0};
    const uint64_t threads = 100, seconds = 600;
    storm(&cpu, threads, seconds);
    assert_in_range(cpu.spared, seconds * PER_SECOND, BURST + 1 + seconds * (PER_SECOND + threads));
}

TEST(test_totals_stay_unbiased_when_some_long_waits_are_spared) {
    assert_true(fabs(storm(&(struct cpu){0}, 100, 600) - 1) < 0.005);
}

TEST(test_short_waits_for_a_cpu_get_half_of_the_allowance_if_the_thread_often_sleeps) {
    struct scheduled server = {.switches = 100, .sleeps = 90}, job = {.switches = 100, .sleeps = 1};
    uint64_t now = START_NS, half = BURST / 2 * PRICE_NS;
    assert_int_equal(long_wait_least_queued(&server, LONG_WAIT_NS, now, now), 5 * NS_PER_MS);
    assert_int_equal(long_wait_least_queued(&server, LONG_WAIT_NS, now + half, now), LONG_WAIT_NS);
    assert_int_equal(long_wait_least_queued(&job, LONG_WAIT_NS, now, now), LONG_WAIT_NS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            test_a_wait_of_ten_times_the_usual_is_exact_when_others_have_used_up_the_allowance),
        cmocka_unit_test(test_all_long_waits_are_exact_while_they_are_fewer_than_the_allowance),
        cmocka_unit_test(test_usual_long_waits_leave_the_burst_to_unusual_ones),
        cmocka_unit_test(test_a_storm_of_unusual_waits_stays_within_the_bound),
        cmocka_unit_test(test_totals_stay_unbiased_when_some_long_waits_are_spared),
        cmocka_unit_test(
            test_short_waits_for_a_cpu_get_half_of_the_allowance_if_the_thread_often_sleeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
