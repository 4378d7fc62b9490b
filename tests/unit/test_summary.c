#include "client/render/record.h"
#include "unit.h"

static void assert_has(const struct record_summary *summary, const char *wanted) {
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    record_print_summary(out, summary);
    fclose(out);
    if (!strstr(text, wanted))
        fail_msg("no \"%s\" in:\n%s", wanted, text);
}

TEST(test_a_pmus_counts_give_the_instructions_per_cycle) {
    struct record_summary summary = {.directory = "out"};
    summary.counts[COUNTED_CYCLES] = (struct counted){true, 4000000000, 1};
    summary.counts[COUNTED_INSTRUCTIONS] = (struct counted){true, 5000000000, 0.5};
    assert_has(&summary, " 4,000,000,000  cycles\n");
    assert_has(&summary, " 5,000,000,000  instructions (scaled from 50% of the time)\n");
    assert_has(&summary, " 1.25  instructions per cycle");
}

TEST(test_a_slowdown_is_stated_only_as_far_as_the_samples_show_it) {
    static const struct {
        uint64_t samples, probed;
        const char *text;
    } cases[] = {
        {1000, 0, "0% of the CPU time, so the code ran about 1.00 times"},
        {1000, 600, "60% of the CPU time, so the code ran about 2.5 times"},
        {1000, 980, "98% of the CPU time, so the code ran over 50 times"},
        {30, 30, "over 6.0 times"},
        {10, 9, "too briefly"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct record_report report = {
            .has_uprobes = true, .samples = cases[i].samples, .probed_samples = cases[i].probed};
        assert_has(&(struct record_summary){"out", .report = report}, cases[i].text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pmus_counts_give_the_instructions_per_cycle),
        cmocka_unit_test(test_a_slowdown_is_stated_only_as_far_as_the_samples_show_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
