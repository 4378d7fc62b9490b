/* Records keep their times through the store, and stalls keep theirs when all else is coarsened. */
#include "format/encode.h"
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>

static struct store *record(const char *directory, struct store_options options, uint64_t end) {
    struct store *store = NULL;
    assert_int_equal(store_open(directory, &options, &store), 0);
    for (uint64_t sequence = 0; sequence < end; sequence++) {
        store_add_window(store, timed_window(1, sequence));
        assert_int_equal(store_flush(store), 0);
    }
    return store;
}

static struct store_options detailed_options(void) {
    struct store_options options = quick_options();
    options.steps[1].after_ns = AFTER_AUTO;
    return options;
}

static size_t count_files(const char *directory, const char *folder, enum step step) {
    AUTO_FREE char *pattern = xasprintf("%s/%s/*-%d.*.zst", directory, folder, step);
    CLEANUP(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    return found.gl_pathc;
}

/* The directory must have exactly these windows, whole, and the times of these parts. */
static void assert_holds(const char *directory, uint64_t first, uint64_t end, unsigned parts) {
    AUTO(reader) *reader = reader_of_directory(directory);
    AUTO(profile) *answer = reader_read(reader, &SELECTION_ALL, NULL);
    assert_int_equal(answer->windows.count, end - first);
    for (uint64_t sequence = first; sequence < end; sequence++)
        assert_int_equal(answer_parts(answer, sequence), timed_window_parts(sequence));
    assert_true(answer_is_exact(answer, NULL));
    assert_true(times_are_exact(answer, parts));
}

TEST(test_times_survive_every_step_but_the_last) {
    AUTO(store) *store = record(*state, detailed_options(), 75);
    for (enum step step = STEP_WINDOW; step <= STEP_COARSE; step++)
        assert_int_equal(count_files(*state, "profiles/offcpu", step) > 0, step != STEP_COARSE);
    assert_holds(*state, 0, 75, PARTS_ALL);
    assert_int_equal(store_status(store).times_start_ns, FIRST_WINDOW_NS);
}

TEST(test_times_survive_a_compaction_that_is_short_of_memory) {
    struct store_options options = detailed_options();
    options.memory_bytes = 100000;
    AUTO(store) *store = record(*state, options, 75);
    assert_true(count_files(*state, "profiles/offcpu", STEP_HOUR) > 2);
    assert_holds(*state, 0, 75, PARTS_ALL);
}

static void save(const char *directory, int64_t first, int64_t end, const char *saved) {
    AUTO(reader) *reader = reader_of_directory(directory);
    assert_int_equal(reader_save(reader, FIRST_WINDOW_NS + first * NS_PER_S,
                                 FIRST_WINDOW_NS + end * NS_PER_S, saved, NULL),
                     0);
}

TEST(test_a_save_has_the_times_of_files_that_it_cuts_and_of_whole_ones) {
    AUTO(store) *store = record(*state, detailed_options(), 75);
    AUTO_FREE char *saved = xasprintf("%s/saved", (char *)*state);
    save(*state, 7, 67, saved);
    assert_holds(saved, 7, 67, PARTS_ALL);
}

TEST(test_stalls_keep_their_times_when_the_rest_is_coarsened_and_saved) {
    AUTO(store) *store = record(*state, quick_options(), 47);
    assert_int_equal(count_files(*state, "profiles/cpu", STEP_COARSE), 2);
    assert_int_equal(count_files(*state, "stalls", STEP_HOUR), 2);
    assert_int_equal(store_status(store).times_start_ns, FIRST_WINDOW_NS + 40 * NS_PER_S);
    assert_holds(*state, 0, 47, PART_STALLS);
    /* The range widens to a coarse span, and takes the stalls of window 10 along. */
    AUTO_FREE char *saved = xasprintf("%s/saved", (char *)*state);
    save(*state, 12, 30, saved);
    assert_holds(saved, 10, 30, PART_STALLS);
}

TEST(test_stalls_are_gathered_though_no_more_follow) {
    AUTO(store) *store = record(*state, quick_options(), 21);
    assert_int_equal(count_files(*state, "stalls", STEP_HOUR), 1);
    for (enum step step = STEP_WINDOW; step < STEP_HOUR; step++)
        assert_int_equal(count_files(*state, "stalls", step), 0);
}

/* The last stall of the first 20 windows is in window 17. */
TEST(test_stalls_expire_with_the_other_parts_of_their_windows) {
    struct store_options options = quick_options();
    options.retain_ns = 30 * NS_PER_S;
    AUTO(store) *store = record(*state, options, 49);
    assert_holds(*state, 0, 49, PART_STALLS);
    store_add_window(store, timed_window(1, 49));
    assert_int_equal(store_flush(store), 0);
    assert_holds(*state, 20, 50, PART_STALLS);
}

/* The first block of times in a file. */
static struct block_entry find_times(const char *path) {
    AUTO_DECODER decoder = {0};
    AUTO(file) *file = NULL;
    assert_int_equal(file_open(open(path, O_RDONLY), &decoder, &file), 0);
    assert_int_equal(file_read_directory(file, &decoder), 0);
    struct block_entry found = {0};
    VECTOR_FOREACH(entry, &file->directory.blocks)
        if (entry->type == BLOCK_TIMES && !found.size)
            found = *entry;
    assert_int_not_equal(found.size, 0);
    return found;
}

/* Returns how many files were skipped. */
static size_t read_with_detail(const char *directory, unsigned detail) {
    struct question question = {.selection = SELECTION_ALL};
    question.selection.detail = detail;
    AUTO(reader) *reader = reader_of_directory(directory);
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *answer = reader_read(reader, &question.selection, &coverage);
    assert_true(answer_is_exact(answer, &question));
    return coverage.skipped.count;
}

TEST(test_damaged_times_are_named_where_they_are_needed_and_compaction_goes_round_them) {
    AUTO(store) *store = record(*state, detailed_options(), 3);
    AUTO_FREE char *pattern = xasprintf("%s/profiles/cpu/*-0-1-1.folded.zst", (char *)*state);
    CLEANUP(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    struct block_entry times = find_times(found.gl_pathv[0]);
    AUTO_CLOSE int fd = open(found.gl_pathv[0], O_RDWR);
    off_t at = (off_t)(times.offset + times.size) - 5;
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, at), 1);
    assert_int_equal(pwrite(fd, &(uint8_t){~byte}, 1, at), 1);

    for (uint64_t sequence = 3; sequence < 12; sequence++) {
        assert_int_equal(read_with_detail(*state, DETAIL_ALL), 1);
        assert_int_equal(read_with_detail(*state, DETAIL_ALL & ~DETAIL_TIMES), 0);
        store_add_window(store, timed_window(1, sequence));
        assert_int_equal(store_flush(store), 0);
    }
    assert_int_equal(store_status(store).bad_files, 1);
    assert_int_equal(count_files(*state, "profiles/cpu", STEP_COMPACT), 1);
}

/* Whether a block with `rows` such counts and two such times is accepted for a row of two samples.
 */
static bool reads_times(size_t rows, int64_t count, struct stored_time time) {
    CLEANUP(draft_clear) struct block_draft draft = {0};
    draft_add_sheet(&draft, &time_count_schema, (int64_t[]){count, count}, rows);
    draft_add_sheet(&draft, &time_schema, (struct stored_time[]){time, time}, 2);
    struct block block = {.bytes = draft.bytes};
    assert_true(block_parse(&block));
    struct file_span span = {.start_ns = FIRST_WINDOW_NS};
    struct directory directory = {.spans = {.items = &span, .count = 1}};
    struct sample row = {.total = 20, .count = 2};
    CLEANUP(block_times_clear) struct block_times times = {0};
    AUTO_VECTOR sample_vector records = {0};
    return block_times_read(&times, &block, &directory, &(sample_vector){.items = &row, .count = 1},
                            &records);
}

TEST(test_times_must_match_their_rows_and_be_in_range) {
    struct stored_time soon = {.low = 1};
    assert_true(reads_times(1, 0, soon));
    assert_false(reads_times(2, 0, soon));
    assert_false(reads_times(0, 0, soon));
    static const int64_t wrong_counts[] = {-3, -1, 1, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < LENGTH(wrong_counts); i++)
        assert_false(reads_times(1, wrong_counts[i], soon));
    assert_false(reads_times(1, 0, (struct stored_time){.high = UINT64_C(1) << 40}));
    assert_false(
        reads_times(1, 0, (struct stored_time){.high = UINT64_C(1) << 40, .is_earlier = true}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_times_survive_every_step_but_the_last),
        IN_FOLDER(test_times_survive_a_compaction_that_is_short_of_memory),
        IN_FOLDER(test_a_save_has_the_times_of_files_that_it_cuts_and_of_whole_ones),
        IN_FOLDER(test_stalls_keep_their_times_when_the_rest_is_coarsened_and_saved),
        IN_FOLDER(test_stalls_are_gathered_though_no_more_follow),
        IN_FOLDER(test_stalls_expire_with_the_other_parts_of_their_windows),
        IN_FOLDER(
            test_damaged_times_are_named_where_they_are_needed_and_compaction_goes_round_them),
        cmocka_unit_test(test_times_must_match_their_rows_and_be_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
