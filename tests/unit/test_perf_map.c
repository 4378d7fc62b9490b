#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "indexer/perf_map_reader.h"
#include "unit.h"

static int file_fd;
static struct buffer storage;
static struct perf_map map;

static int begin(__attribute__((unused)) void **state) {
    file_fd = memfd_create("map", 0);
    map = (struct perf_map){0};
    return 0;
}

static int end(__attribute__((unused)) void **state) {
    buffer_clear(&storage);
    return close(file_fd);
}

static void append(const char *text) {
    lseek(file_fd, 0, SEEK_END);
    assert_int_equal(io_write_all(file_fd, text, strlen(text)), 0);
    struct buffer next = {0};
    assert_int_equal(perf_map_read(&map, file_fd, &next), 0);
    buffer_clear(&storage);
    storage = next;
    assert_int_equal(perf_map_parse(storage.bytes, storage.size, &map), 0);
}

#define assert_name(address, name) assert_string_equal(perf_map_name_at(&map, address) ?: "", name)

TEST(test_lines_are_read_as_runtimes_and_editors_write_them) {
    append("\xef\xbb\xbf"
           "100 10 plain\n0x0000000000000200 0X10 int a.B.c(int, long)\r\n\n  3A0\t10  spaced  \n"
           "noise\n400 10\n500 0 empty\nfffffffffffffff0 20 wraps\n10000000000000600 10 long\n");
    assert_name(0x10f, "plain");
    assert_name(0x110, "");
    assert_name(0x200, "int a.B.c(int, long)");
    assert_name(0x3a0, "spaced");
    assert_int_equal(map.header.entry_count, 3);
}

TEST(test_the_newest_entry_wins_where_they_overlap) {
    append("100 100 outer\n140 10 inner\n");
    append("1f0 100 next\n");
    assert_name(0x13f, "outer");
    assert_name(0x140, "inner");
    assert_name(0x150, "outer");
    assert_name(0x1f0, "next");
    append("0 1000 all\n");
    assert_name(0x140, "all");
    assert_int_equal(map.header.names_size, sizeof("all"));
}

TEST(test_a_half_written_line_waits_for_its_end) {
    append("100 10 ha");
    assert_name(0x100, "");
    append("lf\n");
    assert_name(0x100, "half");
}

TEST(test_a_file_written_anew_is_read_from_its_start) {
    append("100 10 first\n");
    assert_int_equal(ftruncate(file_fd, 0), 0);
    append("100 10 again\n200 10 more\n");
    assert_name(0x100, "again");
    assert_name(0x200, "more");
}

TEST(test_of_an_endless_map_the_newest_entries_are_kept) {
    AUTO_BUFFER text = {0};
    for (unsigned i = 1; i <= PERF_MAP_ENTRIES_MAX + 5; i++) {
        char line[32];
        buffer_append(&text, line, snprintf(line, sizeof(line), "%x0 10 f\n", i));
    }
    buffer_uint(&text, 0, 1);
    append((const char *)text.bytes);
    assert_int_equal(map.header.entry_count, PERF_MAP_ENTRIES_MAX);
    assert_name(0x50, "");
    assert_name(0x60, "f");
}

TEST(test_of_a_huge_file_only_the_end_is_read) {
    assert_int_equal(ftruncate(file_fd, 1LL << 40), 0);
    append("\n100 10 last\n");
    assert_name(0x100, "last");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_lines_are_read_as_runtimes_and_editors_write_them,
                                        begin, end),
        cmocka_unit_test_setup_teardown(test_the_newest_entry_wins_where_they_overlap, begin, end),
        cmocka_unit_test_setup_teardown(test_a_half_written_line_waits_for_its_end, begin, end),
        cmocka_unit_test_setup_teardown(test_a_file_written_anew_is_read_from_its_start, begin,
                                        end),
        cmocka_unit_test_setup_teardown(test_of_an_endless_map_the_newest_entries_are_kept, begin,
                                        end),
        cmocka_unit_test_setup_teardown(test_of_a_huge_file_only_the_end_is_read, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
