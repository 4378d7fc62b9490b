/* What goes into a store comes out of it, whatever its settings, the clock and the disk do. */
#include <sys/resource.h>

#include "base/io.h"
#include "format/disk.h"
#include "format/format.h"
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define HISTORIES 12
#define QUESTIONS 12

static struct store *open_store(const char *directory, struct store_options options) {
    struct store *store = NULL;
    assert_int_equal(store_open(directory, &options, &store), 0);
    return store;
}

/* Returns the last flush's error. */
static int add_windows(struct store *store, uint64_t run_id, uint64_t first, uint64_t end) {
    int error = 0;
    for (uint64_t sequence = first; sequence < end; sequence++) {
        store_add_window(store, nth_window(run_id, sequence));
        error = store_flush(store);
    }
    return error;
}

/* Takes over the reader, which must have exactly these windows, whole. */
static void assert_holds(struct reader *taken, uint64_t first, uint64_t end) {
    AUTO(reader) *reader = taken;
    AUTO(profile) *answer = reader_read(reader, &SELECTION_ALL, NULL);
    assert_int_equal(answer->windows.count, end - first);
    for (uint64_t sequence = first; sequence < end; sequence++)
        assert_int_equal(answer_parts(answer, sequence), PARTS_REGULAR);
    assert_true(answer_is_exact(answer, NULL));
}

static void ask_random_question(struct store *store, const char *directory, uint32_t windows,
                                bool timed, uint64_t *random) {
    struct question question = random_question(random);
    struct selection *selection = &question.selection;
    uint32_t first = random_below(random, windows),
             last = first + random_below(random, windows - first);
    /* A range cuts a window with times, and takes any other whole. */
    uint32_t slack_ns = timed ? 1 : 2;
    selection->since_ns = FIRST_WINDOW_NS + first * NS_PER_S + random_below(random, slack_ns);
    selection->until_ns = FIRST_WINDOW_NS + (last + 1) * NS_PER_S - random_below(random, slack_ns);
    AUTO(reader) *reader = random_below(random, 2) ? reader_of_store(store, selection)
                                                   : reader_of_directory(directory);
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *answer = reader_read(reader, selection, &coverage);
    for (uint32_t sequence = first; sequence <= last; sequence++)
        assert_int_equal(answer_parts(answer, sequence), selection->parts);
    VECTOR_FOREACH(window, &answer->windows)
        assert_in_range(window->sequence / 5, first / 5, last / 5);
    assert_int_equal(coverage.skipped.count, 0);
    assert_int_equal(coverage.partial_windows, 0);
    assert_int_equal(coverage.gaps.count, 0);
    assert_true(answer_is_exact(answer, &question));
    selection_clear(selection);
}

TEST(test_any_question_to_any_history_gets_the_exact_sum) {
    for (uint64_t history = 0, random = 0; history < HISTORIES; history++) {
        AUTO_FREE char *directory = xasprintf("%s/%d", (char *)*state, (int)history);
        uint32_t windows = 0;
        bool timed = history % 3;
        for (uint64_t run_id = 1; run_id <= 3; run_id++) {
            struct store_options options = quick_options();
            options.steps[0].length_ns *= random_below(&random, 3);
            options.steps[1].after_ns = random_below(&random, 20 + 20 * timed) * NS_PER_S;
            /* So little that a compaction must make do with fewer files. */
            options.memory_bytes = random_below(&random, 2) ? 100000 : options.memory_bytes;
            AUTO(store) *store = open_store(directory, options);
            for (uint32_t left = 1 + random_below(&random, 40); left--;) {
                store_add_window(store, (timed ? timed_window : nth_window)(run_id, windows++));
                assert_int_equal(store_flush(store), 0);
            }
            for (unsigned i = 0; i < QUESTIONS; i++)
                ask_random_question(store, directory, windows, timed, &random);
        }
    }
}

TEST(test_saves_that_overlap_hold_each_window_once) {
    AUTO(store) *store = open_store(*state, quick_options());
    add_windows(store, 1, 0, 47);
    AUTO(reader) *reader = reader_of_directory(*state);
    AUTO_FREE char *saved = xasprintf("%s/saved", (char *)*state);
    static const int64_t ranges[][2] = {{5, 15}, {10, 30}, {25, 43}, {5, 10}, {41, 45}};
    for (size_t i = 0; i < LENGTH(ranges); i++)
        assert_int_equal(reader_save(reader, FIRST_WINDOW_NS + ranges[i][0] * NS_PER_S,
                                     FIRST_WINDOW_NS + ranges[i][1] * NS_PER_S, saved, NULL),
                         0);
    assert_holds(reader_of_directory(saved), 5, 45);
}

TEST(test_a_wrong_clock_overwrites_and_expires_nothing) {
    static const int64_t steps_s[] = {0, -7, -3600, 400L * 86400, -20000L * 86400, 0};
    struct store_options options = quick_options();
    options.retain_ns = 200 * NS_PER_S;
    uint64_t sequence = 0;
    for (uint64_t run_id = 1; run_id <= 2; run_id++) {
        AUTO(store) *store = open_store(*state, options);
        for (size_t i = 0; i < 7 * LENGTH(steps_s); i++) {
            int64_t start_ns = FIRST_WINDOW_NS + (steps_s[i / 7] + (int64_t)i) * NS_PER_S;
            struct profile *window = random_window(run_id, sequence++, start_ns);
            if (i == 21 && run_id == 2)
                window->windows.items[0].start_ns = FIRST_WINDOW_NS;
            store_add_window(store, window);
            assert_int_equal(store_flush(store), 0);
        }
    }
    assert_holds(reader_of_directory(*state), 0, sequence);
}

TEST(test_history_expires_by_the_time_recorded_since) {
    struct store_options options = quick_options();
    options.retain_ns = 30 * NS_PER_S;
    AUTO(store) *store = open_store(*state, options);
    add_windows(store, 1, 0, 69);
    assert_holds(reader_of_directory(*state), 20, 69);
    add_windows(store, 1, 69, 70);
    assert_holds(reader_of_directory(*state), 40, 70);
}

TEST(test_a_second_store_on_a_directory_is_refused) {
    struct store_options options = quick_options();
    AUTO(store) *store = open_store(*state, options);
    struct store *second = NULL;
    assert_int_equal(store_open(*state, &options, &second), -EBUSY);
    assert_int_equal(add_windows(store, 1, 0, 3), 0);
    assert_holds(reader_of_directory(*state), 0, 3);
}

/* A sheet with one row, whose one column has these bytes. */
static bool decodes_unit(const char *column, uint64_t *ret) {
    struct block block = {0};
    const uint8_t head[] = {unit_schema.id, 1, 1, strlen(column)};
    buffer_append(&block.bytes, head, sizeof(head));
    buffer_append(&block.bytes, column, strlen(column) + 1);
    bool valid = block_parse(&block) && block_decode(&block, &unit_schema, ret);
    buffer_clear(&block.bytes);
    return valid;
}

TEST(test_a_number_in_a_column_ends_within_it_and_within_ten_bytes) {
    uint64_t value = 0;
    assert_true(decodes_unit("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", &value));
    assert_int_equal(value, UINT64_MAX);
    assert_false(decodes_unit("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", &value));
    assert_false(decodes_unit("\x81\x81", &value));
    assert_false(decodes_unit("\x81\x01\x01", &value));
}

TEST(test_long_columns_keep_numbers_of_every_length) {
    enum {
        ROWS = 1500
    };
    static struct frame written[ROWS], read[ROWS];
    for (uint64_t bits = 1, random = 0; bits <= 64; bits++) {
        /* Mixed lengths, and in the lines one long number among short ones. */
        for (size_t i = 0; i < ROWS; i++) {
            uint64_t highest = UINT64_C(1) << random_below(&random, bits);
            written[i].address = highest | (i * UINT64_C(0x9e3779b97f4a7c15) & (highest - 1));
            written[i].line = i == 20 * bits ? UINT32_MAX : i;
        }
        CLEANUP(draft_clear) struct block_draft draft = {0};
        draft_add_sheet(&draft, &address_schema, written, ROWS);
        struct block block = {.bytes = draft.bytes};
        assert_true(block_parse(&block) && block_decode(&block, &address_schema, read));
        assert_memory_equal(read, written, sizeof(written));
    }
}

/* Three windows, not yet compacted. Returns the path of the second's on-CPU file. */
static char *write_three_windows(const char *directory) {
    struct store_options options = quick_options();
    options.steps[0].length_ns = 0;
    AUTO(store) *store = open_store(directory, options);
    add_windows(store, 1, 0, 3);
    AUTO_FREE char *pattern = xasprintf("%s/profiles/cpu/*-1-1-0.folded.zst", directory);
    CLEANUP(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    return xstrdup(found.gl_pathv[0]);
}

TEST(test_a_reader_holds_more_files_than_it_may_have_descriptors) {
    free(write_three_windows(*state));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + 5, usual.rlim_max}),
                     0);
    struct reader *reader = reader_of_directory(*state);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_holds(reader, 0, 3);
}

/* Returns whether the file was skipped. Either way the answer is right about what it has. */
static bool is_skipped(const char *directory, const char *path, int error) {
    AUTO(reader) *reader = reader_of_directory(directory);
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *answer = reader_read(reader, &SELECTION_ALL, &coverage);
    assert_true(answer_is_exact(answer, NULL));
    assert_int_equal(coverage.partial_windows, coverage.skipped.count);
    assert_int_equal(answer_parts(answer, 1), PARTS_REGULAR - coverage.skipped.count);
    VECTOR_FOREACH(file, &coverage.skipped) {
        assert_string_equal(file->name, path);
        assert_true(!error || file->error == error);
    }
    return coverage.skipped.count;
}

TEST(test_a_file_cut_or_changed_at_any_byte_is_named_or_reads_the_same) {
    AUTO_FREE char *path = write_three_windows(*state);
    AUTO_CLOSE int fd = open(path, O_RDWR);
    AUTO_BUFFER whole = {0};
    assert_int_equal(io_read_all(fd, MIB, &whole), 0);
    size_t noticed = 0;
    for (off_t at = (off_t)whole.size; at--;) {
        uint8_t changed = whole.bytes[at] ^ 1 << at % 8;
        assert_int_equal(pwrite(fd, &changed, 1, at), 1);
        noticed += is_skipped(*state, path, 0);
        assert_int_equal(pwrite(fd, &whole.bytes[at], 1, at), 1);
    }
    /* The rest is text and totals, which this query does not read. */
    assert_in_range(noticed, whole.size / 2, whole.size);
    for (off_t size = (off_t)whole.size; size--;) {
        assert_int_equal(ftruncate(fd, size), 0);
        assert_true(is_skipped(*state, path, -EBADMSG));
    }
}

/* Change a byte of a file, and record until its neighbours are compacted. */
static struct store *record_past(const char *directory, const char *path, off_t offset) {
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(pwrite(fd, "\x02", 1, offset < 0 ? status.st_size + offset : offset), 1);
    struct store_options options = quick_options();
    options.retain_ns = 30 * NS_PER_S;
    struct store *store = open_store(directory, options);
    assert_int_equal(add_windows(store, 1, 3, 25), 0);
    assert_int_equal(store_status(store).bad_files, 1);
    assert_non_null(strstr(path, store_status(store).last_bad_file));
    return store;
}

TEST(test_compaction_goes_round_a_corrupt_file_which_expires_in_its_turn) {
    AUTO_FREE char *path = write_three_windows(*state);
    AUTO(store) *store = record_past(*state, path, -TRAILER_SIZE - 1);
    assert_true(is_skipped(*state, path, -EBADMSG));
    add_windows(store, 1, 25, 70);
    assert_int_equal(store_status(store).bad_files, 0);
    assert_holds(reader_of_directory(*state), 40, 70);
}

TEST(test_a_file_of_a_newer_format_is_named_and_left_alone) {
    AUTO_FREE char *path = write_three_windows(*state);
    AUTO(store) *store = record_past(*state, path, PREAMBLE_SIZE - 4);
    assert_true(is_skipped(*state, path, -EPROTONOSUPPORT));
    add_windows(store, 1, 25, 70);
    assert_holds(reader_of_directory(*state), 40, 70);
    assert_int_equal(access(path, F_OK), 0);
}

/* A file system of the test's own, which no other process sees. */
static int disk_setup(void **state) {
    return folder_setup(state) ?: unshare(CLONE_NEWNS) ?: mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ?: mount("none", *state, "tmpfs", 0, "size=8m");
}

static int disk_teardown(void **state) {
    return umount2(*state, MNT_DETACH) ?: folder_teardown(state);
}

static void set_full(const char *directory, bool full) {
    AUTO_FREE char *path = xasprintf("%s/filler", directory);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    static const char page[4096];
    while (full && write(fd, page, sizeof(page)) > 0)
        ;
}

static void set_read_only(const char *directory, bool read_only) {
    assert_int_equal(mount(NULL, directory, NULL, MS_REMOUNT | (read_only ? MS_RDONLY : 0), NULL),
                     0);
}

static void outlast(const char *directory, void (*set_fault)(const char *, bool), int error) {
    set_fault(directory, true);
    AUTO(store) *store = open_store(directory, quick_options());
    for (uint64_t first = 0; first < 40; first += 20) {
        assert_int_equal(add_windows(store, 1, first, first + 12), error);
        assert_int_equal(store_status(store).windows_queued, 12);
        assert_int_equal(store_status(store).write_error, error);
        assert_holds(reader_of_store(store, &SELECTION_ALL), 0, first + 12);
        assert_holds(reader_of_directory(directory), 0, first);

        set_fault(directory, false);
        assert_int_equal(add_windows(store, 1, first + 12, first + 20), 0);
        assert_int_equal(store_status(store).windows_queued, 0);
        assert_holds(reader_of_directory(directory), 0, first + 20);
        set_fault(directory, true);
    }
}

TEST(test_windows_wait_out_a_full_disk) {
    outlast(*state, set_full, -ENOSPC);
}

TEST(test_windows_wait_out_a_read_only_disk) {
    outlast(*state, set_read_only, -EROFS);
}

TEST(test_windows_that_wait_are_bounded_and_the_newest_stay) {
    struct store_options options = quick_options();
    options.memory_bytes = 200000;
    AUTO(store) *store = open_store(*state, options);
    set_full(*state, true);
    assert_int_equal(add_windows(store, 1, 0, 200), -ENOSPC);
    struct store_status status = store_status(store);
    assert_int_equal(status.windows_queued + status.windows_dropped, 200);
    assert_in_range(status.windows_queued, 10, 100);
    set_full(*state, false);
    assert_int_equal(store_flush(store), 0);
    assert_holds(reader_of_directory(*state), status.windows_dropped, 200);
}

/* The disk has just the room that the store may take, so it would notice a moment's excess. */
TEST(test_the_size_limit_holds_at_every_moment_and_leaves_the_cache_its_share) {
    assert_int_equal(mount(NULL, *state, NULL, MS_REMOUNT, "size=768k"), 0);
    struct store_options options = quick_options();
    options.max_bytes = MIB;
    options.reserved_bytes = MIB / 4;
    AUTO(store) *store = open_store(*state, options);
    assert_int_equal(add_windows(store, 1, 0, 600), 0);
    struct store_status status = store_status(store);
    assert_int_equal(status.write_errors, 0);
    assert_true(status.files_expired && status.compactions && status.bytes > MIB / 2);
    AUTO(reader) *reader = reader_of_directory(*state);
    AUTO(profile) *answer = reader_read(reader, &SELECTION_ALL, NULL);
    assert_true(answer_is_exact(answer, NULL));
    for (uint64_t sequence = 550; sequence < 600; sequence++)
        assert_int_equal(answer_parts(answer, sequence), PARTS_REGULAR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_any_question_to_any_history_gets_the_exact_sum),
        IN_FOLDER(test_saves_that_overlap_hold_each_window_once),
        IN_FOLDER(test_a_wrong_clock_overwrites_and_expires_nothing),
        IN_FOLDER(test_history_expires_by_the_time_recorded_since),
        IN_FOLDER(test_a_second_store_on_a_directory_is_refused),
        IN_FOLDER(test_a_file_cut_or_changed_at_any_byte_is_named_or_reads_the_same),
        IN_FOLDER(test_compaction_goes_round_a_corrupt_file_which_expires_in_its_turn),
        IN_FOLDER(test_a_file_of_a_newer_format_is_named_and_left_alone),
        cmocka_unit_test_setup_teardown(test_windows_wait_out_a_full_disk, disk_setup,
                                        disk_teardown),
        cmocka_unit_test_setup_teardown(test_windows_wait_out_a_read_only_disk, disk_setup,
                                        disk_teardown),
        cmocka_unit_test_setup_teardown(test_windows_that_wait_are_bounded_and_the_newest_stay,
                                        disk_setup, disk_teardown),
        cmocka_unit_test_setup_teardown(
            test_the_size_limit_holds_at_every_moment_and_leaves_the_cache_its_share, disk_setup,
            disk_teardown),
        cmocka_unit_test(test_a_number_in_a_column_ends_within_it_and_within_ten_bytes),
        cmocka_unit_test(test_long_columns_keep_numbers_of_every_length),
        IN_FOLDER(test_a_reader_holds_more_files_than_it_may_have_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
