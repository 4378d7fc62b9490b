#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/units.h"
#include "config.h"
#include "unit.h"

static char logged[4096];

/* Parse a file holding `text` and up to two flags, and keep what was logged. */
static int parse(const char *text, const char *first, const char *second, struct config *ret) {
    AUTO_CLOSE int file = memfd_create("conf", 0);
    AUTO_CLOSE int log = memfd_create("log", 0);
    AUTO_CLOSE int saved = dup(STDERR_FILENO);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    AUTO_FREE char *flag = xasprintf("--config=/proc/self/fd/%d", file);
    char *argv[] = {"lookbackd", flag, (char *)first, (char *)second, NULL};
    dup2(log, STDERR_FILENO);
    int result = config_parse(2 + !!first + !!second, argv, ret);
    dup2(saved, STDERR_FILENO);
    memset(logged, 0, sizeof(logged));
    assert_true(pread(log, logged, sizeof(logged) - 1, 0) >= 0);
    return result;
}

static void assert_refused(const char *text, const char *flag, const char *message) {
    struct config config;
    assert_true(parse(text, flag, NULL, &config) < 0);
    if (!strstr(logged, message))
        fail_msg("expected \"%s\" in \"%s\"", message, logged);
}

TEST(test_defaults_are_the_documented_ones) {
    AUTO_CONFIG config = {0};
    assert_int_equal(parse("", NULL, NULL, &config), 0);
    assert_string_equal(logged, "");
    assert_string_equal(config.state_dir, "/var/lib/lookback");
    assert_string_equal(config.socket, "/run/lookback/socket");
    assert_null(config.cgroup);
    assert_int_equal(config.frequency_hz, 99);
    assert_int_equal(config.window_ns, 10 * NS_PER_S);
    assert_int_equal(config.retain_ns, 7 * NS_PER_DAY);
    assert_true(config.max_size_bytes >= GIB);
    assert_true(config.faults);
    assert_false(config.check);
    assert_int_equal(config.compaction[1].after_ns, AFTER_AUTO);
}

TEST(test_coarsen_after_is_an_age_or_auto) {
    AUTO_CONFIG aged = {0};
    assert_int_equal(parse("coarsen-after = 2h\n", NULL, NULL, &aged), 0);
    assert_int_equal(aged.compaction[1].after_ns, 2 * NS_PER_HOUR);
    AUTO_CONFIG automatic = {0};
    assert_int_equal(parse("coarsen-after = 2h\n", "--coarsen-after=auto", NULL, &automatic), 0);
    assert_int_equal(automatic.compaction[1].after_ns, AFTER_AUTO);
    assert_refused("", "--coarsen-after=-1ns", "--coarsen-after \"-1ns\": ");
    assert_refused("", "--compact-after=auto", "--compact-after \"auto\": ");
}

TEST(test_a_flag_wins_over_the_file) {
    AUTO_CONFIG config = {0};
    assert_int_equal(parse("frequency = 19\nwindow = 2s\n", "--frequency", "49", &config), 0);
    assert_int_equal(config.frequency_hz, 49);
    assert_int_equal(config.window_ns, 2 * NS_PER_S);
}

TEST(test_files_as_people_save_them_read_as_the_clean_one) {
    static const char *const texts[] = {
        "state-dir = /a#b c\nmax-size = 2G\nfaults = no\n",
        "\xef\xbb\xbfstate-dir = /a#b c\r\nmax-size = 2G\r\n\r\nfaults = no",
        "\xef\xbb\xbf# A\n[lookbackd]\n  state-dir=/a#b c\n\tmax-size\t= 2 GiB \n faults: off\n",
        "state-dir = \"/a#b c\" # why\nmax-size = 2G ; why\n; faults = yes\nfaults = 'no'\n",
        "# Old Mac\rstate-dir = /a#b c\rmax-size = 2G\rfaults = no\r",
        "[Lookbackd]\nState_Dir = /a#b c\nmax_size = 1G\nMAX-SIZE = 2g\nfaults = False\n",
    };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        AUTO_CONFIG config = {0};
        assert_int_equal(parse(texts[i], NULL, NULL, &config), 0);
        assert_string_equal(config.state_dir, "/a#b c");
        assert_int_equal(config.max_size_bytes, 2 * GIB);
        assert_false(config.faults);
    }
}

TEST(test_a_bad_line_is_named_by_number) {
    assert_refused("\n# note\nwindow = 10\n", NULL, ":3: window \"10\": a duration needs a unit");
    assert_refused("windw = 10s\n", NULL, ":1: unknown key \"windw\"");
    assert_refused("window = 2s\r\nretain 7d\r\n", NULL, ":2: expected \"key = value\"");
    assert_refused("[other]\nwindow = 2s\n", NULL, ":2: \"window\" is in the unknown section");
    assert_refused("socket =\n", NULL, ":1: socket \"\": a path is needed");
}

TEST(test_a_bad_flag_is_named) {
    assert_refused("", "--window=500ms", "--window \"500ms\": must be at least 1s");
    assert_refused("", "--frequency=1000000", "--frequency \"1000000\": must be at most 10000");
    assert_refused("", "--faults=maybe", "--faults \"maybe\": not yes or no");
    assert_refused("", "--retain=2s", "retain (2s) is shorter than one window (10s)");
    assert_refused("", "--retain", "--retain needs a value");
    assert_refused("", "--nope", "unknown option --nope");
    assert_refused("", "-xy", "unknown option -x");
    assert_refused("", "status", "unexpected argument \"status\"");
    assert_refused("", "--config=/nonexistent", "cannot open /nonexistent");
    assert_refused("", "--config=/dev/zero", "/dev/zero is larger than 64");
}

TEST(test_a_long_comment_is_fine_and_a_long_value_is_not_cut) {
    AUTO_CONFIG config = {0};
    AUTO_FREE char *comment = xasprintf("# %0900d\nwindow = 3s\n", 0);
    assert_int_equal(parse(comment, NULL, NULL, &config), 0);
    assert_int_equal(config.window_ns, 3 * NS_PER_S);
    AUTO_FREE char *value = xasprintf("\ncgroup = /%0900d\n", 0);
    assert_refused(value, NULL, ":2: the line is longer than");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_are_the_documented_ones),
        cmocka_unit_test(test_coarsen_after_is_an_age_or_auto),
        cmocka_unit_test(test_a_flag_wins_over_the_file),
        cmocka_unit_test(test_files_as_people_save_them_read_as_the_clean_one),
        cmocka_unit_test(test_a_bad_line_is_named_by_number),
        cmocka_unit_test(test_a_bad_flag_is_named),
        cmocka_unit_test(test_a_long_comment_is_fine_and_a_long_value_is_not_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
