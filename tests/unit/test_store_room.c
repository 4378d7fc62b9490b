/* What a store keeps when it cannot keep all. Here a window is a second, an hour is 20 windows and
 * a day is 200. An hour takes about 80 KiB with its times, and 12 KiB without. */
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#include <glob.h>

#define HOUR INT64_C(20)
#define DAY INT64_C(200)
#define SAMPLES 600
#define STACKS 150

static struct profile *busy_window(uint64_t sequence) {
    struct profile *window = profile_new();
    int64_t start_ns = FIRST_WINDOW_NS + (int64_t)sequence * NS_PER_S;
    profile_add_span(window, &(struct span){start_ns, start_ns + NS_PER_S});
    VECTOR_PUSH(&window->windows, (struct window){.run_id = 1,
                                                  .sequence = sequence,
                                                  .start_ns = start_ns,
                                                  .end_ns = start_ns + NS_PER_S,
                                                  .recorded_parts = 1U << KIND_CPU | PART_COUNTERS,
                                                  .has_times = true});
    uint64_t random = random_next(&sequence);
    struct sample sample = {.thread = profile_add_thread(window, &(struct thread){.pid = 1}),
                            .timed = true,
                            .count = 1};
    for (size_t i = 0; i < SAMPLES; i++) {
        struct frame frame = {.address = 1 + random_below(&random, STACKS)};
        sample.stack = profile_add_stack(window, 0, profile_add_frame(window, &frame));
        sample.longest_start_ns = start_ns + random_below(&random, 1000) * NS_PER_MS;
        sample.total = random_below(&random, 1 << 28); /* so that few samples fill the disk */
        profile_add_sample(window, &sample);
    }
    return window;
}

static struct store *open_store(const char *directory, uint64_t max_bytes, int64_t after_ns,
                                int64_t recent) {
    struct store_options options = quick_options();
    options.max_bytes = max_bytes;
    options.recent_ns = recent * NS_PER_S;
    options.steps[0].length_ns = 5 * NS_PER_S;
    options.steps[1].after_ns = after_ns;
    struct store *store = NULL;
    assert_int_equal(store_open(directory, &options, &store), 0);
    return store;
}

/* In windows. */
struct kept {
    int64_t held, timed, reach;
};

static struct kept add_window(struct store *store, uint64_t sequence) {
    store_add_window(store, busy_window(sequence));
    assert_int_equal(store_flush(store), 0);
    struct store_status status = store_status(store);
    return (struct kept){(status.end_ns - status.start_ns) / NS_PER_S,
                         (status.end_ns - status.times_start_ns) / NS_PER_S,
                         status.reach_ns / NS_PER_S};
}

/* The status must say what the files hold, and no sample may be missing. */
static void assert_is_true(const char *directory, struct kept kept) {
    AUTO(reader) *reader = reader_of_directory(directory);
    AUTO(profile) *answer = reader_read(reader, &SELECTION_ALL, NULL);
    uint64_t all = 0, timed = 0;
    VECTOR_FOREACH(sample, &answer->samples) {
        all += sample->count;
        timed += sample->timed;
    }
    assert_int_equal(all, kept.held * SAMPLES);
    assert_int_equal(timed, kept.timed * SAMPLES);
}

/* Record until the store has been full for a while. All along it must hold the last day, and from
 * then on the times of so many windows. */
static struct kept fill(const char *directory, uint64_t max_bytes, int64_t least, int64_t most) {
    AUTO(store) *store = open_store(directory, max_bytes, AFTER_AUTO, DAY);
    struct kept kept = {0};
    for (int64_t count = 1, full = 0; full < DAY / 2; count++) {
        kept = add_window(store, count - 1);
        assert_true(kept.held >= MIN(count, DAY));
        assert_true(store_status(store).bytes <= max_bytes);
        if (kept.held < count && full++ > HOUR)
            assert_in_range(kept.timed, least, most);
    }
    assert_is_true(directory, kept);
    assert_in_range(kept.reach, kept.held * 3 / 4, kept.held * 5 / 4);
    return kept;
}

TEST(test_nothing_is_coarsened_while_there_is_room) {
    AUTO(store) *store = open_store(*state, 2 * MIB, AFTER_AUTO, DAY);
    struct kept kept = {0};
    for (uint64_t sequence = 0; sequence < 2 * DAY; sequence++)
        kept = add_window(store, sequence);
    assert_int_equal(kept.timed, 2 * DAY);
    assert_true(store_status(store).bytes > MIB);
    assert_is_true(*state, kept);
}

TEST(test_a_full_store_has_the_times_of_the_last_day_and_older_history_without) {
    assert_true(fill(*state, 2 * MIB, DAY, DAY + 2 * HOUR).held > 4 * DAY);
}

TEST(test_detail_leaves_half_of_a_full_store_to_history) {
    assert_true(fill(*state, MIB, 4 * HOUR, 7 * HOUR).held > 2 * DAY);
}

/* This day is so long that it takes most of the store even without its times. */
TEST(test_detail_gives_way_to_the_last_day) {
    AUTO(store) *store = open_store(*state, MIB, AFTER_AUTO, 5 * DAY);
    struct kept kept = {0};
    for (int64_t count = 1; count <= 7 * DAY; count++) {
        kept = add_window(store, count - 1);
        assert_true(kept.held >= MIN(count, 5 * DAY));
    }
    assert_in_range(kept.timed, HOUR, 4 * HOUR);
    assert_is_true(*state, kept);
}

TEST(test_an_hour_is_gathered_early_before_any_is_coarsened) {
    AUTO(store) *store = open_store(*state, MIB, AFTER_AUTO, DAY);
    int64_t count = 1;
    while (add_window(store, count - 1).timed == count)
        count++;
    AUTO_FREE char *pattern = xasprintf("%s/profiles/cpu/*-[34].folded.zst", (char *)*state);
    CLEANUP(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, (count - 1) / HOUR);
}

TEST(test_an_age_that_is_set_is_kept_to_with_room_or_without) {
    static const uint64_t sizes[] = {GIB, 700 * KIB};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        AUTO_FREE char *directory = xasprintf("%s/%zu", (char *)*state, i);
        AUTO(store) *store = open_store(directory, sizes[i], 6 * HOUR * NS_PER_S, DAY);
        for (int64_t count = 1; count <= 2 * DAY; count++) {
            int64_t expected = count < 6 * HOUR ? count : 6 * HOUR + count % HOUR;
            assert_int_equal(add_window(store, count - 1).timed, expected);
        }
    }
}

TEST(test_an_hour_that_is_coarsened_at_once_is_written_once) {
    AUTO(store) *store = open_store(*state, GIB, HOUR * NS_PER_S, DAY);
    for (uint64_t sequence = 0; sequence < 2 * HOUR - 1; sequence++)
        add_window(store, sequence);
    uint64_t before = store_status(store).compactions;
    assert_int_equal(add_window(store, 2 * HOUR - 1).timed, HOUR);
    assert_int_equal(store_status(store).compactions - before, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_nothing_is_coarsened_while_there_is_room),
        IN_FOLDER(test_a_full_store_has_the_times_of_the_last_day_and_older_history_without),
        IN_FOLDER(test_detail_leaves_half_of_a_full_store_to_history),
        IN_FOLDER(test_detail_gives_way_to_the_last_day),
        IN_FOLDER(test_an_hour_is_gathered_early_before_any_is_coarsened),
        IN_FOLDER(test_an_age_that_is_set_is_kept_to_with_room_or_without),
        IN_FOLDER(test_an_hour_that_is_coarsened_at_once_is_written_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
