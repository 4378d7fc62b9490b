#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/backoff.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/event.h"
#include "base/io.h"
#include "base/library.h"
#include "base/table.h"
#include "base/units.h"
#include "base/vector.h"
#include "unit.h"

static bool keep_odd(struct table_entry *entry, UNUSED void *context) {
    return entry->key & 1;
}

static size_t released;

static void count_release(UNUSED void *value) {
    released++;
}

TEST(test_table_agrees_with_an_array) {
    static uint64_t expected[1000];
    AUTO_TABLE table = {0};
    unsigned seed = 1;
    for (uint64_t step = 1; step < 100000; step++) {
        size_t key = rand_r(&seed) % LENGTH(expected);
        assert_int_equal(table_number(&table, key), expected[key]);
        expected[key] = rand_r(&seed) % 3 ? step : 0;
        if (expected[key])
            table_insert(&table, key)->number = step;
        else
            table_remove(&table, key);
    }
    table_retain(&table, keep_odd, NULL, count_release);
    for (size_t key = 0; key < LENGTH(expected); key++)
        assert_int_equal(table_number(&table, key), key & 1 ? expected[key] : 0);
}

TEST(test_a_table_shrinks_after_a_burst) {
    AUTO_TABLE table = {0};
    for (uint64_t key = 0; key < 20000; key++)
        table_insert(&table, 2 * key)->number = 2;
    table_insert(&table, 1)->number = 7;
    released = 0;
    for (int round = 0; round < 12; round++)
        table_retain(&table, keep_odd, NULL, count_release);
    assert_int_equal(released, 20000);
    assert_int_equal(table.capacity, 16);
    assert_int_equal(table_number(&table, 1), 7);
}

TEST(test_cursor_reads_what_a_buffer_wrote_and_no_more) {
    AUTO_BUFFER buffer = {0};
    buffer_uleb(&buffer, UINT64_MAX);
    buffer_uint(&buffer, 0x1234, 2);
    buffer_append(&buffer, "\x80\x7fname\0cut", 10);
    struct cursor cursor = cursor_over(buffer.bytes, buffer.size);
    assert_int_equal(cursor_uleb(&cursor), UINT64_MAX);
    assert_int_equal(cursor_u16(&cursor), 0x1234);
    assert_int_equal(cursor_sleb(&cursor), -128);
    assert_string_equal(cursor_string(&cursor), "name");
    assert_false(cursor.overrun);
    assert_string_equal(cursor_string(&cursor), "");
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_true(cursor.overrun);
}

TEST(test_durations_read_as_people_write_them) {
    static const char *const ninety_minutes[] = {"90m", "1h30m", "1.5h", "5400s", "1 hour 30min"};
    static const char *const refused[] = {"", "15", "m", "-5m", "5x", "1h30", "1e9s", "999999d"};
    int64_t ns;
    for (size_t i = 0; i < LENGTH(ninety_minutes); i++) {
        assert_null(duration_parse(ninety_minutes[i], &ns));
        assert_int_equal(ns, 90 * NS_PER_MINUTE);
    }
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_non_null(duration_parse(refused[i], &ns));
    assert_string_equal(duration_text(ns).text, "1h30m");
    assert_string_equal(duration_text(1500 * NS_PER_MS).text, "1.50s");
}

TEST(test_sizes_are_powers_of_1024) {
    uint64_t bytes;
    assert_null(size_parse("4096", &bytes));
    assert_int_equal(bytes, 4096);
    assert_null(size_parse("1.5 GiB", &bytes));
    assert_string_equal(size_text(bytes).text, "1.5 GiB");
    assert_non_null(size_parse("1G1", &bytes));
    assert_non_null(size_parse("-1", &bytes));
}

TEST(test_removing_from_a_vector_keeps_its_order) {
    AUTO_VECTOR VECTOR(int) numbers = {0};
    for (int number = 0; number < 8; number++)
        VECTOR_PUSH(&numbers, number);
    VECTOR_REMOVE(&numbers, 1, 2);
    VECTOR_RETAIN(number, &numbers, *number != 5);
    static const int expected[] = {0, 3, 4, 6, 7};
    assert_int_equal(numbers.count, LENGTH(expected));
    assert_memory_equal(numbers.items, expected, sizeof(expected));
}

TEST(test_backoff_doubles_up_to_its_limit_and_never_overflows) {
    static const int64_t expected[] = {250, 500, 1000, 1500, 1500};
    for (unsigned failures = 0; failures < LENGTH(expected); failures++)
        assert_int_equal(backoff_delay(250, 1500, failures), expected[failures]);
    assert_int_equal(backoff_delay(NS_PER_S, NS_PER_HOUR, 64), NS_PER_HOUR);
    assert_int_equal(backoff_delay(NS_PER_S, INT64_MAX, UINT32_MAX), INT64_MAX);

    struct backoff backoff = {.failures = 2};
    int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
    backoff_fail(&backoff, NS_PER_S, NS_PER_HOUR);
    assert_in_range(backoff.until_ns - 4 * NS_PER_S, before_ns, clock_ns(CLOCK_MONOTONIC));
    assert_int_equal(backoff.failures, 3);
}

static void note_time(void *fired_ns) {
    *(int64_t *)fired_ns = clock_ns(CLOCK_MONOTONIC);
}

TEST(test_a_timer_fires_once_and_not_early_and_only_while_armed) {
    CLEANUP(sd_event_unrefp) sd_event *event = NULL;
    assert_true(sd_event_new(&event) >= 0);
    CLEANUP(timer_remove) struct timer timer;
    int64_t fired_ns = 0;
    assert_true(timer_add(&timer, event, TIMER_EXACT_NS, 0, note_time, &fired_ns) >= 0);
    assert_false(timer_is_armed(&timer));
    timer_arm(&timer, 0);
    timer_arm(&timer, TIMER_NEVER);
    assert_int_equal(sd_event_run(event, 1000), 0);

    int64_t due_ns = clock_ns(CLOCK_MONOTONIC) + 5 * NS_PER_MS;
    timer_arm(&timer, due_ns);
    assert_true(timer_is_armed(&timer));
    assert_true(sd_event_run(event, 30000000) > 0);
    assert_true(fired_ns >= due_ns);
    assert_false(timer_is_armed(&timer));
    assert_int_equal(sd_event_run(event, 1000), 0);
}

TEST(test_a_timer_that_cannot_be_armed_ends_the_loop) {
    CLEANUP(sd_event_unrefp) sd_event *event = NULL;
    assert_true(sd_event_new(&event) >= 0);
    CLEANUP(timer_remove) struct timer not_a_timer = {0};
    assert_true(sd_event_add_defer(event, &not_a_timer.source, NULL, NULL) >= 0);
    timer_arm(&not_a_timer, 0);
    int code = 0;
    assert_true(sd_event_get_exit_code(event, &code) >= 0);
    assert_int_equal(code, -EDOM);
}

TEST(test_descriptors_travel_with_their_message) {
    AUTO_DESCRIPTORS ends = {.count = 2};
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.fds), 0);
    int from = ends.fds[0], to = ends.fds[1];
    char byte;
    assert_int_equal(io_send_with_fd(from, "a", 1, -1), 0);
    assert_int_equal(io_receive_with_fd(to, &byte, 1), -ENOENT);
    assert_int_equal(byte, 'a');

    assert_int_equal(io_send_with_fd(from, "b", 1, from), 0);
    AUTO_CLOSE int copy = io_receive_with_fd(to, &byte, 1);
    assert_int_equal(fcntl(copy, F_GETFD), FD_CLOEXEC);

    struct descriptors sent = {0};
    while (sent.count < DESCRIPTORS_PER_MESSAGE)
        sent.fds[sent.count++] = from;
    AUTO_DESCRIPTORS received = {0};
    assert_int_equal(io_send(copy, "c", 1, &sent), 0);
    assert_int_equal(io_receive(to, &byte, 1, &received), 1);
    assert_int_equal(received.count, DESCRIPTORS_PER_MESSAGE);
    assert_int_equal(io_send_with_fd(from, "d", 1, from), 0);
    assert_int_equal(io_receive(to, &byte, 1, &received), -EMFILE);
    assert_int_equal(io_receive(to, &byte, 1, &received), -EAGAIN);
}

/* Removes the folder too. */
static mode_t take_mode(const char *top, const char *name) {
    AUTO_FREE char *path = xasprintf("%s/%s", top, name);
    struct stat status;
    return stat(path, &status) == 0 && rmdir(path) == 0 ? status.st_mode & 0777 : 0;
}

TEST(test_only_missing_parents_are_made_and_given_the_mode) {
    char top[] = "/tmp/lookback-base.XXXXXX";
    assert_non_null(mkdtemp(top));
    AUTO_FREE char *masked = xasprintf("%s/a/last/", top);
    AUTO_FREE char *exact = xasprintf("%s/a/b/last", top);
    mode_t old_umask = umask(027);
    io_make_parents(masked, 0755, false);
    io_make_parents(exact, 0755, true);
    umask(old_umask);
    assert_int_equal(take_mode(top, "a/b/last") | take_mode(top, "a/last"), 0);
    assert_int_equal(take_mode(top, "a/b"), 0755);
    assert_int_equal(take_mode(top, "a"), 0750);
    assert_int_equal(take_mode(top, ""), 0700);
}

TEST(test_a_library_comes_from_the_first_file_that_loads_and_must_have_every_function) {
    static const char *const files[] = {"libnothing.so.0", "libc.so.6", NULL};
    struct {
        LIBRARY_POINTER(abs)
        LIBRARY_POINTER(labs)
    } library = {0};
    assert_int_equal(library_load(files, (const char *[]){"abs", "labs", NULL}, &library), 0);
    assert_int_equal(library.abs(-1) + library.labs(-2), 3);
    assert_int_equal(library_load(files, (const char *[]){"abs", "nothing", NULL}, &library),
                     -ELIBACC);
    assert_int_equal(
        library_load((const char *[]){files[0], NULL}, (const char *[]){NULL}, &library), -ELIBACC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_table_agrees_with_an_array),
        cmocka_unit_test(test_a_table_shrinks_after_a_burst),
        cmocka_unit_test(test_cursor_reads_what_a_buffer_wrote_and_no_more),
        cmocka_unit_test(test_durations_read_as_people_write_them),
        cmocka_unit_test(test_sizes_are_powers_of_1024),
        cmocka_unit_test(test_removing_from_a_vector_keeps_its_order),
        cmocka_unit_test(test_backoff_doubles_up_to_its_limit_and_never_overflows),
        cmocka_unit_test(test_a_timer_fires_once_and_not_early_and_only_while_armed),
        cmocka_unit_test(test_a_timer_that_cannot_be_armed_ends_the_loop),
        cmocka_unit_test(test_descriptors_travel_with_their_message),
        cmocka_unit_test(test_only_missing_parents_are_made_and_given_the_mode),
        cmocka_unit_test(
            test_a_library_comes_from_the_first_file_that_loads_and_must_have_every_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
