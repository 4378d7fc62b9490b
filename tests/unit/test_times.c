#include <string.h>

#include "base/units.h"
#include "client/cli/times.h"
#include "client/render/time_text.h"
#include "unit.h"

/* Tuesday, 2026-12-29 03:43:21 UTC. */
#define MOMENT_NS (INT64_C(1798515801) * NS_PER_S)
#define NOW_NS (MOMENT_NS + NS_PER_HOUR)
/* Rules in place of names, so that no zone files are needed. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define CHICAGO "CST6CDT,M3.2.0,M11.1.0"
#define LORD_HOWE "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"

static void set_zone(const char *zone) {
    setenv("TZ", zone, true);
    tzset();
}

static int64_t parsed_at(const char *text, int64_t now_ns, int64_t since_ns) {
    int64_t ns = 0;
    const char *problem = time_parse(text, now_ns, since_ns, &ns);
    if (problem)
        fail_msg("\"%s\": %s", text, problem);
    return ns;
}

static int64_t parsed(const char *text) {
    return parsed_at(text, NOW_NS, 0);
}

static void check_moment(const char *text, int64_t expected_ns) {
    if (parsed(text) != expected_ns)
        fail_msg("\"%s\" is read as %s", text, time_iso_text(parsed(text)).text);
}

static void check_refused(const char *text, int64_t since_ns, const char *cause) {
    const char *problem = time_parse(text, NOW_NS, since_ns, &(int64_t){0});
    if (!problem || !strstr(problem, cause))
        fail_msg("\"%s\": %s", text, problem ?: "was read");
}

TEST(test_local_times_as_programs_print_them) {
    static const char *const texts[] = {
        "03:43:21",
        "3:43:21 AM",
        "today 03:43:21",
        "Today at 3:43:21 a.m.",
        "Dec 29 03:43:21",
        "29 Dec 03:43:21",
        "Tue Dec 29 03:43:21 2026",
        "[Tue Dec 29 03:43:21.000000 2026]",
        "2026/12/29 03:43:21",
        "2026.12.29 03:43:21",
        "[2026-12-29 03:43:21]",
        " \"2026-12-29\u00a0 03:43:21\",\r\n",
        "2026\u201112\u201129T03:43:21",
        "2026-12-29_03:43:21",
        "20261229034321",
        "29-Dec-2026 03:43:21",
        "Dec 29, 2026 @ 03:43:21.000",
        "Tuesday, December 29, 2026 at 3:43:21\u202fAM",
        "at 3:43:21 AM on Dec 29, 2026",
        "12/29/2026, 3:43:21 AM",
        "29/12/2026 03:43:21",
        "29.12.2026, 03:43:21",
    };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        set_zone("UTC");
        check_moment(texts[i], MOMENT_NS);
        set_zone(BERLIN);
        check_moment(texts[i], MOMENT_NS - NS_PER_HOUR);
    }
}

TEST(test_times_with_a_zone_mean_the_same_everywhere) {
    static const char *const texts[] = {
        "Tue 2026-12-29 03:43:21 UTC",
        "Tue 2026-12-29 04:43:21 CET",
        "Tue Dec 29 03:43:21 UTC 2026",
        "Tue Dec 29 03:43:21 AM UTC 2026",
        "Tue 29 Dec 2026 03:43:21 AM UTC",
        "Tue Dec 29 09:13:21 2026 +0530",
        "Tue, 29 Dec 2026 03:43:21 GMT",
        "Tue Dec 29 2026 04:43:21 GMT+0100 (Central European Standard Time)",
        "29/Dec/2026:03:43:21 +0000",
        "[28/Dec/2026:22:43:21 -0500]",
        "2026-12-29 03:43:21 +0000 UTC",
        "2026-12-28 21:43:21 -0600 CST",
        "2026-12-29 00:43:21-03",
        "2026-12-29 03:43:21 (UTC)",
        "2026-12-29 04:43:21 UTC+1",
        "2026-12-29t03:43:21z",
        "2026-12-29T00:13:21-03:30",
        "20261229T034321Z",
        "Dec 28, 2026 at 7:43:21 PM PST",
        "Dec 28 22:43:21 EST",
        "03:43:21 UTC",
        "17:43:21+14:00",
        "1798515801",
        "1798515801000",
        "1798515801000000",
        "1798515801000000000",
        "@1798515801",
        "now-1h",
        "now - 60m",
        "-1h",
        "1 hour ago ",
    };
    static const char *const zones[] = {"UTC", BERLIN, CHICAGO, LORD_HOWE};
    for (size_t zone = 0; zone < LENGTH(zones); zone++) {
        set_zone(zones[zone]);
        for (size_t i = 0; i < LENGTH(texts); i++)
            check_moment(texts[i], MOMENT_NS);
    }
}

TEST(test_fractions_noon_and_midnight) {
    set_zone("UTC");
    static const char *const texts[] = {"03:43:21.25", "2026-12-29 03:43:21,250", "1798515801.25",
                                        "1798515801250", "2026-12-29T03:43:21.250000000000Z"};
    for (size_t i = 0; i < LENGTH(texts); i++)
        check_moment(texts[i], MOMENT_NS + 250 * NS_PER_MS);
    check_moment("Dec 29, 2026 at 3:43 AM", MOMENT_NS - 21 * NS_PER_S);
    check_moment("Dec 29, 2026 12:05 AM", parsed("2026-12-29 00:05"));
    check_moment("Dec 28, 2026 12:05 PM", parsed("2026-12-28 12:05"));
    check_moment("3pm", parsed("2026-12-28 15:00"));
    check_moment("20261229", parsed("today"));
    check_moment("12/12/2026", parsed("2026-12-12"));
}

TEST(test_missing_year_is_the_last_that_fits) {
    set_zone("UTC");
    check_moment("Jan  2 10:00:00", parsed("2026-01-02 10:00"));
    check_moment("Dec 31 10:00:00", parsed("2025-12-31 10:00"));
    check_moment("Feb 29 10:00:00", parsed("2024-02-29 10:00"));
    int64_t since_ns = parsed("2025-12-31 23:50");
    assert_int_equal(parsed_at("Jan 1 00:10", NOW_NS, since_ns), since_ns + 20 * NS_PER_MINUTE);
    /* So the range is seen to be reversed. */
    assert_int_equal(parsed_at("Dec 31 23:40", NOW_NS, since_ns), since_ns - 10 * NS_PER_MINUTE);
}

TEST(test_refusal_names_the_cause) {
    static const char *const cases[][2] = {
        {"01/02/2026 10:00", "write 2026-01-02 or 2026-02-01"},
        {"01-02-2026", "ambiguous"},
        {"12/11/26 10:00", "not a time"},
        {"2026-12-29 03:43 IST", "zone IST is unknown or ambiguous"},
        {"2026-12-29 03:43 CST", "zone CST is unknown or ambiguous"},
        {"Mon Dec 29 03:43:21 2026", "2026-12-29 is a Tuesday"},
        {"Feb 30 10:00", "no such day"},
        {"2026-10-25 02:30", "add +02:00 for the first time or +01:00 for the second"},
        {"2026-03-29 02:30", "skipped"},
        {"now-1M", "months"},
        {"now-1d/d", "rounding"},
        {"now+1h", "only a minus"},
        {"179851580100", "10, 13, 16 or 19 digits"},
        {"[12345.678901]", "10, 13, 16 or 19 digits"},
        {"9999999999999999999", "not between"},
        {"1969-12-31", "not between"},
        {"9999-12-31", "not between"},
        {"13:00 PM", "not a time"},
        {"03:43:211", "not a time"},
        {"Dec 29 03:43:21 web1 sshd", "not a time"},
        {"Tue 03:43", "not a time"},
        {" ", "not a time"},
    };
    set_zone(BERLIN);
    for (size_t i = 0; i < LENGTH(cases); i++)
        check_refused(cases[i][0], 0, cases[i][1]);
}

TEST(test_local_zone_decides_an_abbreviation) {
    set_zone(CHICAGO);
    check_moment("2026-12-28 21:43:21 CST", MOMENT_NS);
    set_zone(BERLIN);
    check_moment("2026-10-25 02:30 CEST", parsed("2026-10-25 00:30 UTC"));
    check_moment("2026-10-25 02:30 CET", parsed("2026-10-25 01:30 UTC"));
}

TEST(test_clock_changes_that_leave_no_doubt) {
    set_zone(BERLIN);
    int64_t first_ns = parsed("2026-10-25 00:30 UTC");
    assert_int_equal(parsed_at("02:30", first_ns + NS_PER_MINUTE, 0), first_ns);
    set_zone(HAVANA);
    check_moment("2026-03-08", parsed("2026-03-08 05:00 UTC"));
}

TEST(test_end_without_a_date_follows_the_start) {
    set_zone("UTC");
    int64_t since_ns = parsed("03:41:25.289");
    assert_int_equal(parsed_at("03:41:25.702", NOW_NS, since_ns), since_ns + 413 * NS_PER_MS);
    assert_int_equal(parsed_at("03:41:25.289", NOW_NS, since_ns), since_ns);
    check_refused("03:41:25.100", since_ns, "must end after it starts");
    check_refused("03:00", since_ns, "must end after it starts");
    assert_int_equal(parsed_at("23:59", NOW_NS, since_ns), parsed("today 23:59"));
    assert_int_equal(parsed_at("00:10", NOW_NS, parsed("23:50")), parsed("today 00:10"));
    assert_int_equal(parsed_at("09:00", NOW_NS, parsed("2026-12-01 17:00")),
                     parsed("2026-12-02 09:00"));
    check_refused("09:00", parsed("17:00"), "must end after it starts");
    check_refused("14:00", parsed("2026-12-01 14:05"), "must end after it starts");
}

static void check_range(const char *text, int64_t start_ms, int64_t length_ms) {
    struct span range = {0};
    const char *problem = time_parse_range(text, NOW_NS, &range);
    if (problem || range.start_ns != MOMENT_NS + start_ms * NS_PER_MS ||
        range.end_ns - range.start_ns != length_ms * NS_PER_MS)
        fail_msg("\"%s\" is read as %s", text, problem ?: span_text(range).text);
}

TEST(test_range_is_as_precise_as_its_text) {
    static const struct {
        const char *text;
        int64_t start_ms, length_ms;
    } cases[] = {
        {"today", -13401000, 86400000},
        {"20261229", -13401000, 86400000},
        {"3am", -2601000, 3600000},
        {"03:43", -21000, 60000},
        {"202612290343", -21000, 60000},
        {"Dec 29, 2026 at 3:43 AM", -21000, 60000},
        {"2026-12-29T04:43+01:00", -21000, 60000},
        {"03:43:21", 0, 1000},
        {"03:43:21.", 0, 1000},
        {"[29/Dec/2026:03:43:21 +0000]", 0, 1000},
        {"20261229034321", 0, 1000},
        {"1798515801", 0, 1000},
        {"@1798515801", 0, 1000},
        {"03:43:21.0", -50, 100},
        {"2026-12-29 03:43:21,312", 262, 100},
        {"2026-12-29T03:43:21.312456789Z", 262, 100},
        {"@1798515801.3", 250, 100},
        {"1798515801.3", 250, 100},
        {"1798515801312", 262, 100},
        {"1798515801312456789", 262, 100},
        {"-1h", -1800000, 3600000},
        {"60 minutes ago", -30000, 60000},
        {"now-59m60s", -500, 1000},
        {"-1h0ms", -50, 100},
        {"now", 3599500, 1000},
    };
    set_zone("UTC");
    for (size_t i = 0; i < LENGTH(cases); i++)
        check_range(cases[i].text, cases[i].start_ms, cases[i].length_ms);
    check_range(time_exact_text(MOMENT_NS).text, -50, 100);
    check_range(time_exact_text(MOMENT_NS + 312 * NS_PER_MS).text, 262, 100);

    set_zone(BERLIN);
    struct span day;
    assert_null(time_parse_range("2026-10-25", NOW_NS, &day));
    assert_int_equal(day.end_ns - day.start_ns, 25 * NS_PER_HOUR);
}

static void check_read_back(struct time_text printed, struct span span) {
    int64_t now_ns = MAX(clock_ns(CLOCK_REALTIME), span.end_ns);
    char *end = strstr(printed.text, " to ");
    *end = '\0';
    end += strlen(" to ");
    if (parsed_at(printed.text, now_ns, 0) != span.start_ns ||
        parsed_at(end, now_ns, span.start_ns) != span.end_ns)
        fail_msg("%s to %s is read as another range", printed.text, end);
}

TEST(test_every_printed_range_reads_back_across_clock_changes) {
    static const char *const changes[][2] = {
        {"UTC", "2025-01-01"},   {BERLIN, "2025-03-30"},    {BERLIN, "2025-10-26"},
        {CHICAGO, "2025-11-02"}, {LORD_HOWE, "2025-04-06"}, {LORD_HOWE, "2025-10-05"},
        {HAVANA, "2025-03-09"},  {HAVANA, "2025-11-02"},
    };
    static const int64_t lengths_ms[] = {413,      10000,    1800000, 3600000,
                                         82800000, 86400000, 89000000};
    for (size_t i = 0; i < LENGTH(changes); i++) {
        set_zone(changes[i][0]);
        int64_t day_ns = parsed(changes[i][1]);
        for (int64_t quarter = -100; quarter < 100; quarter++)
            for (size_t j = 0; j < LENGTH(lengths_ms); j++) {
                int64_t start_ns = day_ns + quarter * 15 * NS_PER_MINUTE;
                struct span span = {start_ns, start_ns + lengths_ms[j] * NS_PER_MS};
                check_read_back(span_text(span), span);
                check_read_back(span_full_text(span), span);
                check_moment(time_iso_text(span.end_ns).text, span.end_ns);
            }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_local_times_as_programs_print_them),
        cmocka_unit_test(test_times_with_a_zone_mean_the_same_everywhere),
        cmocka_unit_test(test_fractions_noon_and_midnight),
        cmocka_unit_test(test_missing_year_is_the_last_that_fits),
        cmocka_unit_test(test_refusal_names_the_cause),
        cmocka_unit_test(test_local_zone_decides_an_abbreviation),
        cmocka_unit_test(test_clock_changes_that_leave_no_doubt),
        cmocka_unit_test(test_end_without_a_date_follows_the_start),
        cmocka_unit_test(test_range_is_as_precise_as_its_text),
        cmocka_unit_test(test_every_printed_range_reads_back_across_clock_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
