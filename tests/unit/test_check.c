#include "base/memory.h"
#include "check.h"
#include "unit.h"

static bool accepted(const char *release, const char *build) {
    return !kernel_version_problem(kernel_version_parse(release, build));
}

TEST(test_kernels_that_can_lock_up_are_refused) {
    static const char *const refused[] = {"5.15.160", "5.19.17",          "6.1.0", "6.1.35",
                                          "6.2.16",   "6.2.0-39-generic", "6.3",   "6.3.9-arch1-1"};
    static const char *const safe[] = {"6.1.36", "6.1.300", "6.3.10", "6.4-rc1", "6.12.0", "7.0.1"};
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_false(accepted(refused[i], "#1 SMP"));
    for (size_t i = 0; i < LENGTH(safe); i++)
        assert_true(accepted(safe[i], "#1 SMP"));
}

TEST(test_debian_kernels_are_judged_by_their_true_version) {
    assert_false(accepted("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
    assert_true(accepted("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)"));
}

TEST(test_kernels_whose_probed_returns_meet_seccomp_are_known) {
    static const char *const filtering[] = {"6.11.0-26-generic", "6.12.13", "6.13.2"};
    static const char *const others[] = {"6.10.14", "6.12.14", "6.13.3", "6.14.0"};
    for (size_t i = 0; i < LENGTH(filtering); i++)
        assert_true(kernel_version_filters_returns(kernel_version_parse(filtering[i], "")));
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_false(kernel_version_filters_returns(kernel_version_parse(others[i], "")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kernels_that_can_lock_up_are_refused),
        cmocka_unit_test(test_debian_kernels_are_judged_by_their_true_version),
        cmocka_unit_test(test_kernels_whose_probed_returns_meet_seccomp_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
