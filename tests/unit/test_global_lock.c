/* Who is taken to have held an interpreter's global lock. */
#include "naming/global_lock.h"
#include "profile/track.h"
#include "profiles.h"
#include "unit.h"

#define PID 10
#define WAITER 11
#define RUNNING(tid, from_ms, length_ms) \
    { {"ruby", PID, tid}, "spin", length_ms, AT_MS(from_ms) }

/* Of a wait of 100 ms that timed out. */
static uint32_t holder(const run_list *earlier, struct profile *profile, int64_t start_ms) {
    AUTO_VECTOR sample_vector waits = {0};
    VECTOR_PUSH(&waits,
                (struct sample){.thread = add_thread(profile, (struct who){"ruby", PID, WAITER}),
                                .waker = add_thread(profile, (struct who){WAKER_TIMER, 0, 0}),
                                .reason = REASON_LOCK,
                                .timed = true,
                                .longest_start_ns = PROFILE_START_NS + start_ms * NS_PER_MS,
                                .longest_us = 100000});
    global_lock_infer_holders(earlier, profile, &waits);
    return sample_labels(profile, waits.items)->owner_tid;
}

TEST(test_the_holder_is_the_one_thread_that_ran) {
    const run_list none = {0};
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile, RUNNING(12, 1000, 100), RUNNING(12, 2000, 50), RUNNING(13, 2050, 50),
               RUNNING(12, 3050, 10), {{"ruby", 20, 0}, "spin", 100, AT_MS(4000)});
    assert_int_equal(holder(&none, profile, 1000), 12);
    assert_int_equal(holder(&none, profile, 2000), 0);
    assert_int_equal(holder(&none, profile, 3000), 0);
    assert_int_equal(holder(&none, profile, 4000), 0);
}

TEST(test_a_wait_that_ends_early_in_a_window_has_its_holder) {
    AUTO(profile) *first = profile_new();
    ADD_WINDOW(first, RUNNING(13, 1000, 500), RUNNING(12, 9900, 90));
    AUTO_VECTOR run_list runs = {0};
    global_lock_keep_runs(&runs, first, PROFILE_START_NS + PROFILE_WINDOW_NS);
    assert_int_equal(runs.count, 9);
    AUTO(profile) *second = profile_new();
    assert_int_equal(holder(&runs, second, 9902), 12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_holder_is_the_one_thread_that_ran),
        cmocka_unit_test(test_a_wait_that_ends_early_in_a_window_has_its_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
