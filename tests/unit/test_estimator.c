/* The kernel's estimator on simulated waits and faults, with the daemon's control of the quota. */
#include "tests/unit/unit.h"

#include <math.h>

#include "base/units.h"
#include "bpf/sample/estimator.h"
#include "capture/wait_quota.h"
#include "tests/support/random.h"

#define SEEDS 5
#define TOLERANCE 0.005
#define THREADS_MAX 64
#define DRAIN_NS (2 * NS_PER_S)
#define STEP_NS (10 * NS_PER_MS)

static uint64_t points;

INLINE __u32 estimator_random(void) {
    return random_next(&points) >> 32;
}

/* A thread waits at two places in turn, for times that are spread evenly around their means. */
struct workload {
    unsigned threads;
    int64_t life_ns; /* each thread is then replaced by a new one */
    int64_t mean_ns[2];
    int64_t run_ns;   /* between waits */
    int64_t phase_ns; /* if set, every other such stretch has a hundredth of the waits */
    int64_t duration_ns;
    unsigned budget;
};

struct outcome {
    double truth[2], estimate[2];
    uint64_t records, raised, lowered;
};

struct simulated_thread {
    struct estimator estimator;
    int64_t now_ns, death_ns;
    unsigned waits;
};

static void wait_once(struct simulated_thread *thread, const struct workload *workload,
                      uint32_t quota, uint64_t *lengths, struct outcome *outcome) {
    if (thread->now_ns >= thread->death_ns) {
        thread->estimator = (struct estimator){0};
        estimator_begin(&thread->estimator, WAIT_THRESHOLDS);
        thread->death_ns = thread->now_ns + workload->life_ns;
    }
    unsigned place = thread->waits++ % 2, level = thread->estimator.level;
    uint64_t length = random_below(lengths, 2 * workload->mean_ns[place]);
    bool quiet = workload->phase_ns && thread->now_ns / workload->phase_ns % 2;
    thread->now_ns += (int64_t)(length + workload->run_ns) * (quiet ? 100 : 1);

    estimator_review(&thread->estimator, thread->now_ns, quota);
    bool predicted = length >= estimator_least_recorded(&thread->estimator, WAIT_THRESHOLDS);
    uint64_t weight =
        estimator_weigh(&thread->estimator, WAIT_THRESHOLDS, length, thread->now_ns, quota);
    if (predicted != (weight > 0))
        fail_msg("a wait was not recorded as predicted");
    outcome->truth[place] += (double)length;
    outcome->estimate[place] += (double)weight;
    outcome->records += weight > 0;
    outcome->raised += thread->estimator.level > level;
    outcome->lowered += thread->estimator.level < level;
}

static struct outcome simulate(const struct workload *workload, uint64_t seed) {
    struct simulated_thread threads[THREADS_MAX] = {0};
    struct outcome outcome = {0};
    uint64_t lengths = seed, drained = 0;
    uint32_t quota = THREAD_QUOTA_MAX;
    points = ~seed;
    for (int64_t now = STEP_NS; now <= workload->duration_ns; now += STEP_NS) {
        for (struct simulated_thread *thread = threads; thread < threads + workload->threads;
             thread++)
            while (thread->now_ns < now)
                wait_once(thread, workload, quota, &lengths, &outcome);
        if (now % DRAIN_NS == 0) {
            uint64_t rate = (outcome.records - drained) * NS_PER_S / DRAIN_NS;
            quota = thread_quota_next(quota, rate, workload->budget);
            drained = outcome.records;
        }
    }
    return outcome;
}

static void assert_close(double estimate, double truth) {
    if (!(fabs(estimate - truth) <= TOLERANCE * truth))
        fail_msg("%g for %g is off by %.2f%%", estimate, truth, 100 * (estimate / truth - 1));
}

/* Each seed's total must be right, and each place's share over all seeds. Returns their sum. */
static struct outcome assert_unbiased(struct workload workload) {
    struct outcome sum = {0};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct outcome one = simulate(&workload, seed);
        assert_close(one.estimate[0] + one.estimate[1], one.truth[0] + one.truth[1]);
        for (int place = 0; place < 2; place++) {
            sum.truth[place] += one.truth[place];
            sum.estimate[place] += one.estimate[place];
        }
        sum.records += one.records;
        sum.raised += one.raised;
        sum.lowered += one.lowered;
    }
    assert_close(sum.estimate[0], sum.truth[0]);
    assert_close(sum.estimate[1], sum.truth[1]);
    return sum;
}

TEST(test_threads_that_exit_while_their_threshold_rises) {
    struct outcome outcome = assert_unbiased((struct workload){.threads = 50,
                                                               .life_ns = NS_PER_S / 2,
                                                               .mean_ns = {1000000, 3000000},
                                                               .duration_ns = 3 * NS_PER_MINUTE,
                                                               .budget = 100});
    assert_true(outcome.raised > 200000);
}

TEST(test_threads_that_live_for_less_than_a_threshold) {
    assert_unbiased((struct workload){.threads = 50,
                                      .life_ns = 3 * NS_PER_MS,
                                      .mean_ns = {500000, 1500000},
                                      .duration_ns = 2 * NS_PER_MINUTE,
                                      .budget = 100});
}

TEST(test_thresholds_that_rise_and_fall) {
    struct outcome outcome = assert_unbiased((struct workload){.threads = 20,
                                                               .life_ns = NS_PER_DAY,
                                                               .mean_ns = {4000000, 8000000},
                                                               .phase_ns = 3 * NS_PER_S,
                                                               .duration_ns = NS_PER_HOUR,
                                                               .budget = 100});
    assert_true(outcome.raised > 50000 && outcome.lowered > 50000);
}

TEST(test_waits_on_both_sides_of_the_threshold) {
    assert_unbiased((struct workload){.threads = 50,
                                      .life_ns = 5 * NS_PER_S,
                                      .mean_ns = {20000000, 100000000},
                                      .run_ns = 10000000,
                                      .duration_ns = NS_PER_HOUR,
                                      .budget = 100});
}

TEST(test_one_thread_whose_own_records_steer_the_quota) {
    struct outcome outcome = assert_unbiased((struct workload){.threads = 1,
                                                               .life_ns = 3 * NS_PER_S,
                                                               .mean_ns = {2000000, 4000000},
                                                               .duration_ns = NS_PER_HOUR,
                                                               .budget = 10});
    assert_true(outcome.raised > 10000);
}

TEST(test_steady_threads_stay_within_the_budget) {
    struct workload workload = {.threads = 40,
                                .life_ns = NS_PER_DAY,
                                .mean_ns = {2000000, 2000000},
                                .duration_ns = 5 * NS_PER_MINUTE,
                                .budget = 100};
    assert_in_range(simulate(&workload, 1).records / 300, workload.budget / 2, 130);
}

TEST(test_no_nanosecond_of_the_shortest_waits_is_lost_at_the_highest_threshold) {
    struct estimator estimator = {.level = WAIT_LEVEL_MAX};
    estimator_begin(&estimator, WAIT_THRESHOLDS);
    const int64_t length = 1023, count = 20000000;
    int64_t estimate = 0;
    for (int64_t i = 0; i < count; i++)
        estimate += (int64_t)estimator_weigh(&estimator, WAIT_THRESHOLDS, length, 0, 1);
    assert_true(llabs(estimate - length * count) <= (int64_t)WAIT_THRESHOLD_NS << WAIT_LEVEL_MAX);
}

TEST(test_a_wait_as_long_as_the_highest_threshold_is_exact) {
    for (uint32_t level = 0; level <= WAIT_LEVEL_MAX; level++) {
        struct estimator estimator = {.level = level};
        estimator_begin(&estimator, WAIT_THRESHOLDS);
        assert_int_equal(estimator_weigh(&estimator, WAIT_THRESHOLDS, 640000001, 0, 2), 640000001);
    }
}

/* One process faults in bursts, and another now and then between them. */
TEST(test_a_burst_of_faults_is_neither_dropped_nor_given_to_the_next_process) {
    struct estimator estimator = {0};
    double truth[2] = {0}, estimate[2] = {0};
    uint64_t sizes = points = 1;
    int64_t now = 0;
    estimator_begin(&estimator, FAULT_THRESHOLDS);
    for (int round = 0; round < 20000; round++)
        for (int process = 0; process < 2; process++)
            for (uint32_t left = process ? 100 : random_below(&sizes, 2000); left--;) {
                now += process ? 100 * NS_PER_MS : 100 * NS_PER_US;
                estimator_review(&estimator, now, FAULT_QUOTA);
                estimate[process] += (double)estimator_weigh(&estimator, FAULT_THRESHOLDS,
                                                             FAULT_PERIOD, now, FAULT_QUOTA);
                truth[process] += FAULT_PERIOD;
            }
    assert_close(estimate[0], truth[0]);
    assert_close(estimate[1], truth[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_that_exit_while_their_threshold_rises),
        cmocka_unit_test(test_threads_that_live_for_less_than_a_threshold),
        cmocka_unit_test(test_thresholds_that_rise_and_fall),
        cmocka_unit_test(test_waits_on_both_sides_of_the_threshold),
        cmocka_unit_test(test_one_thread_whose_own_records_steer_the_quota),
        cmocka_unit_test(test_steady_threads_stay_within_the_budget),
        cmocka_unit_test(test_no_nanosecond_of_the_shortest_waits_is_lost_at_the_highest_threshold),
        cmocka_unit_test(test_a_wait_as_long_as_the_highest_threshold_is_exact),
        cmocka_unit_test(test_a_burst_of_faults_is_neither_dropped_nor_given_to_the_next_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
