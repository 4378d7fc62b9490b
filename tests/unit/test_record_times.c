/* Splitting a sum into its records, cutting those to a range, and joining them in a track. */
#include "profile/track.h"
#include "tests/support/random.h"
#include "tests/unit/profiles.h"
#include "tests/unit/unit.h"

#define RECORDS_MAX 20

static const struct span window = {PROFILE_START_NS, PROFILE_START_NS + PROFILE_WINDOW_NS};

/* A sum of waits, of which those under 10 ms are sampled. */
static struct sample random_sum(uint64_t *seed, struct record_time *times, size_t count) {
    struct sample sum = {.kind = KIND_OFFCPU, .reason = REASON_LOCK, .records = count};
    for (size_t i = 0; i < count; i++) {
        uint64_t length_us = 1 + random_below(seed, 30000), weight = MAX(length_us, 10000);
        times[i] = (struct record_time){window.start_ns + random_below(seed, 9000000) * NS_PER_US,
                                        length_us, .weight = weight};
        sum.total += weight;
        sum.count += weight / length_us;
    }
    sum.count_variance = sample_even_variance(&sum);
    return sum;
}

static void assert_same_weights(const struct sample *a, const struct sample *b) {
    assert_int_equal(a->total, b->total);
    assert_int_equal(a->count, b->count);
    assert_int_equal(a->records, b->records);
    assert_int_equal(a->count_variance, b->count_variance);
}

TEST(test_records_add_up_to_their_sum_even_if_some_have_no_time) {
    for (uint64_t round = 1, seed = 1; round < 2000; round++) {
        struct record_time times[RECORDS_MAX];
        size_t count = 2 + random_below(&seed, RECORDS_MAX - 1);
        size_t timed = round % 2 ? count : random_below(&seed, count);
        struct sample sum = random_sum(&seed, times, count), again = {0};
        AUTO_VECTOR sample_vector records = {0};
        sample_split(&sum, times, timed, &records);
        assert_int_equal(records.count, timed + (timed < count));
        for (size_t i = 0; i < records.count; i++) {
            sample_add_weights(&again, &records.items[i]);
            assert_int_equal(records.items[i].timed, i < timed);
        }
        for (size_t i = 0; i < timed; i++) {
            assert_int_equal(records.items[i].longest_start_ns, times[i].start_ns);
            assert_int_equal(records.items[i].total, times[i].weight);
        }
        assert_same_weights(&again, &sum);
    }
}

TEST(test_each_record_stands_for_the_waits_that_its_own_length_implies) {
    struct record_time sampled = {window.start_ns, 100, .weight = 320000};
    struct record_time other = {window.start_ns, 1000, .weight = 320000};
    struct record_time exact = {window.start_ns, 800000, .weight = 800000};
    struct record_time times[] = {sampled, other, exact, sampled, other};
    struct sample sum = {
        .kind = KIND_OFFCPU, .reason = REASON_DISK, .total = 1440000, .count = 3521, .records = 3};
    for (size_t first = 0; first < 3; first++) {
        AUTO_VECTOR sample_vector records = {0};
        sample_split(&sum, times + first, 3, &records);
        VECTOR_FOREACH(record, &records)
            assert_int_equal(record->count, record->total / record->longest_us);
    }
}

TEST(test_the_parts_in_adjacent_ranges_add_up_to_the_whole) {
    for (uint64_t round = 1, seed = 1; round < 200; round++) {
        struct record_time times[RECORDS_MAX];
        struct sample sum = random_sum(&seed, times, RECORDS_MAX), again = {0};
        AUTO_VECTOR sample_vector records = {0};
        sample_split(&sum, times, RECORDS_MAX, &records);
        for (struct span range = {.end_ns = window.start_ns}; range.end_ns < window.end_ns;) {
            range.start_ns = range.end_ns;
            range.end_ns += 1 + (int64_t)random_below(&seed, 40 * NS_PER_MS);
            VECTOR_FOREACH(record, &records) {
                struct sample part = *record;
                if (sample_clip(&part, window, range))
                    sample_add_weights(&again, &part);
            }
        }
        assert_same_weights(&again, &sum);
    }
}

TEST(test_a_sample_on_a_bound_is_in_the_later_range) {
    int64_t bound = window.start_ns + NS_PER_S;
    struct sample sample = {.timed = true, .total = 10000, .count = 1, .longest_start_ns = bound};
    assert_false(sample_clip(&sample, window, (struct span){window.start_ns, bound}));
    assert_true(sample_clip(&sample, window, (struct span){bound, bound + 1}));
    assert_int_equal(sample.total, 10000);
}

TEST(test_a_track_joins_the_parts_of_one_wait_and_not_two_waits) {
    const struct who app = {.comm = "app", .pid = 10};
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile, {app, "main;take", 4000, REASON_LOCK, .unfinished = true, AT_MS(6000)},
               {app, "main;take", 1000, REASON_LOCK, AT_MS(5000)});
    ADD_WINDOW(profile, {app, "main;take", 2000, REASON_LOCK, AT_MS(0)});
    /* The last part has the whole wait's start, as its own window converts it, and length. */
    struct sample *last = VECTOR_AT(&profile->samples, 2);
    last->longest_start_ns -= 4001 * NS_PER_MS;
    last->longest_us += 4001000;

    AUTO_VECTOR episode_list track = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        track_add(&track, profile, sample);
    track_finish(&track);
    assert_int_equal(track.count, 2);
    assert_int_equal(track.items[0].weight_us, 1000000);
    assert_int_equal(track.items[1].weight_us, 6000000);
    assert_int_equal(span_length_ns(track.items[1].span), 6 * NS_PER_S);
    assert_ptr_equal(track.items[1].sample, last);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_records_add_up_to_their_sum_even_if_some_have_no_time),
        cmocka_unit_test(test_each_record_stands_for_the_waits_that_its_own_length_implies),
        cmocka_unit_test(test_the_parts_in_adjacent_ranges_add_up_to_the_whole),
        cmocka_unit_test(test_a_sample_on_a_bound_is_in_the_later_range),
        cmocka_unit_test(test_a_track_joins_the_parts_of_one_wait_and_not_two_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
