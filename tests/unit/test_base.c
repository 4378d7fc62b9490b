#include "base/buffer.h"
#include "base/cursor.h"
#include "base/table.h"
#include "base/units.h"
#include "unit.h"

static bool keep_odd(struct table_entry *entry, __attribute__((unused)) void *context) {
    return entry->key & 1;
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
    table_retain(&table, keep_odd, NULL);
    for (size_t key = 0; key < LENGTH(expected); key++)
        assert_int_equal(table_number(&table, key), key & 1 ? expected[key] : 0);
}

TEST(test_a_table_shrinks_after_a_burst) {
    AUTO_TABLE table = {0};
    for (uint64_t key = 0; key < 20000; key++)
        table_insert(&table, 2 * key)->number = 2;
    table_insert(&table, 1)->number = 7;
    for (int round = 0; round < 12; round++)
        table_retain(&table, keep_odd, NULL);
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_table_agrees_with_an_array),
        cmocka_unit_test(test_a_table_shrinks_after_a_burst),
        cmocka_unit_test(test_cursor_reads_what_a_buffer_wrote_and_no_more),
        cmocka_unit_test(test_durations_read_as_people_write_them),
        cmocka_unit_test(test_sizes_are_powers_of_1024),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
