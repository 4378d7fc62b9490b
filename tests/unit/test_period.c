#include "base/memory.h"
#include "capture/period.h"
#include "unit.h"

#define FREQUENCY_MAX 10000
#define PHASES 41
/* What a job's runs would hold if samples fell at random. Four standard errors are 40% of it. */
#define EXPECTED_SAMPLES 100
#define SAMPLES_ERROR 40

/* The samples that fall in the runs of a job that is busy for a tenth of the shorter of the two
 * periods. */
static int64_t samples_in_job(int64_t period, int64_t job_period, int64_t phase) {
    int64_t busy = MIN(period, job_period) / 10, samples = 0;
    for (int64_t run = 0; run < EXPECTED_SAMPLES * period / busy; run++) {
        int64_t start = phase + run * job_period;
        samples += (start + busy) / period - start / period;
    }
    return samples;
}

TEST(test_jobs_in_step_with_the_second_are_counted_right_at_every_phase) {
    static const unsigned frequencies[] = {1, 2, 10, 19, 49, 99, 100, 250, 997, 1000, 6336, 10000};
    static const int64_t jobs_ms[] = {60000, 10000, 5000, 2000, 1000, 500, 250, 200, 100, 50, 20};
    for (size_t i = 0; i < LENGTH(frequencies); i++)
        for (size_t j = 0; j < LENGTH(jobs_ms); j++)
            for (int64_t phase = 0; phase < PHASES; phase++) {
                int64_t period = sample_period_ns(frequencies[i]);
                assert_in_range(
                    samples_in_job(period, jobs_ms[j] * NS_PER_MS, period * phase / PHASES),
                    EXPECTED_SAMPLES - SAMPLES_ERROR, EXPECTED_SAMPLES + SAMPLES_ERROR);
            }
}

TEST(test_no_frequency_is_in_step_with_the_second) {
    for (unsigned frequency = 1; frequency <= FREQUENCY_MAX; frequency++)
        assert_in_range(samples_in_job(sample_period_ns(frequency), NS_PER_S, 0),
                        EXPECTED_SAMPLES - SAMPLES_ERROR, EXPECTED_SAMPLES + SAMPLES_ERROR);
}

TEST(test_the_rate_is_just_below_the_frequency) {
    for (unsigned frequency = 1; frequency <= FREQUENCY_MAX; frequency++) {
        double rate = (double)NS_PER_S / (double)sample_period_ns(frequency);
        assert_true(rate < frequency && rate > 0.97 * frequency - 0.4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_jobs_in_step_with_the_second_are_counted_right_at_every_phase),
        cmocka_unit_test(test_no_frequency_is_in_step_with_the_second),
        cmocka_unit_test(test_the_rate_is_just_below_the_frequency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
