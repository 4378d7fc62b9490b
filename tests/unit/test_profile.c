/* Merging, selection and folded text, on seeded random profiles. */
#include "base/buffer.h"
#include "profile/folded.h"
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#include <regex.h>
#include <string.h>
#include <xxhash.h>

#define SEEDS 300

TEST(test_a_merge_is_the_sum_of_what_is_selected_in_any_grouping) {
    for (uint64_t seed = 0, random = 0; seed < SEEDS; seed++) {
        struct question question = random_question(&random);
        AUTO_LEDGER expected = {0};
        AUTO(profile) *direct = profile_new();
        AUTO(profile) *gathered = profile_new();
        AUTO(profile) *indirect = profile_new();
        for (uint64_t i = 0; i < 4; i++) {
            AUTO(profile) *window = nth_window(1, seed + i);
            AUTO(profile) *from_the_end = nth_window(1, seed + 3 - i);
            ledger_add(&expected, window, question.selection.parts, &question);
            profile_merge(direct, window, &question.selection);
            profile_merge(gathered, from_the_end, &SELECTION_ALL);
        }
        profile_merge(indirect, gathered, &question.selection);
        assert_true(ledger_equals(&expected, direct));
        assert_true(ledger_equals(&expected, indirect));
        assert_int_equal(direct->samples.count, indirect->samples.count);
        assert_int_equal(direct->spans.count, question.selection.detail & DETAIL_SPANS ? 4 : 1);
        selection_clear(&question.selection);
    }
}

static int buffer_sink(void *buffer, const void *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static char *folded_text(const struct profile *profile, const struct fold_options *options) {
    struct buffer text = {0};
    assert_int_equal(folded_write(profile, options, buffer_sink, &text), 0);
    buffer_append(&text, "", 1);
    return (char *)text.bytes;
}

static void prepend(char **line, const char *name, enum frame_kind kind) {
    AUTO_FREE char *frame = folded_frame(name, kind), *rest = *line;
    *line = xasprintf("%s%s%s", frame, *rest ? ";" : "", rest);
}

static char *line_of(const struct profile *profile, const struct sample *sample) {
    char *line =
        sample->reason ? xasprintf("[wait:%s]", reason_names[sample->reason]) : xstrdup("");
    for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[at].frame];
        prepend(&line, profile_string(profile, frame->name), frame->kind);
    }
    prepend(&line, profile_string(profile, profile->threads.items[sample->thread].comm),
            FRAME_MARKER);
    return line;
}

TEST(test_folded_text_has_each_stack_once_in_order_with_its_sum) {
    regex_t misread;
    assert_int_equal(regcomp(&misread, " [0-9]+$|[[:cntrl:]]|;;", REG_EXTENDED), 0);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO(profile) *window = nth_window(1, seed);
        AUTO_TABLE expected = {0};
        VECTOR_FOREACH(sample, &window->samples) {
            AUTO_FREE char *line = line_of(window, sample);
            table_insert(&expected, XXH3_64bits(line, strlen(line)))->number += sample->total;
        }
        AUTO_FREE char *text = folded_text(window, &(struct fold_options){0});
        size_t count = 0;
        const char *previous = "";
        for (char *rest = text, *line; *(line = strsep(&rest, "\n")); previous = line, count++) {
            char *space = strrchr(line, ' ');
            *space = 0;
            assert_true(strcmp(previous, line) < 0);
            assert_int_equal(regexec(&misread, line, 0, NULL, 0), REG_NOMATCH);
            assert_int_equal(strtoull(space + 1, NULL, 10),
                             table_number(&expected, XXH3_64bits(line, strlen(line))));
        }
        assert_int_equal(count, expected.count);
    }
    regfree(&misread);
}

TEST(test_labels_and_wakers_split_lines_and_keep_the_total) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO(profile) *window = nth_window(1, seed);
        struct fold_options options = {.by = {{seed % LABEL_COUNT}, 1}, .wakers = seed % 3};
        AUTO_FREE char *text = folded_text(window, &options);
        AUTO(profile) *folded = profile_fold(window, &options);
        uint64_t total = 0, in_text = 0, in_folded = 0;
        VECTOR_FOREACH(sample, &window->samples)
            total += sample->total;
        VECTOR_FOREACH(sample, &folded->samples)
            in_folded += sample->total;
        for (char *rest = text, *line; *(line = strsep(&rest, "\n"));)
            in_text += strtoull(strrchr(line, ' '), NULL, 10);
        assert_int_equal(in_text, total);
        assert_int_equal(in_folded, total);
    }
}

TEST(test_filters_take_id_prefixes_scripts_and_short_forms) {
    static const struct {
        enum label label;
        bool matches;
        const char *text;
    } cases[] = {
        {LABEL_CONTAINER, true, "0123"},
        {LABEL_CONTAINER, true, "0123456789abcdef0123"},
        {LABEL_CONTAINER, false, "012"},
        {LABEL_CONTAINER, false, "1234"},
        {LABEL_COMM, true, "python3"},
        {LABEL_COMM, true, "manage.py"},
        {LABEL_COMM, true, "/srv/*.py"},
        {LABEL_COMM, false, "manage"},
        {LABEL_THREAD, true, "a-long-thread-name"},
        {LABEL_UNIT, true, "db,web"},
        {LABEL_CGROUP, true, "/sys/fs/cgroup/system.slice/"},
        {LABEL_CGROUP, false, "/system"},
    };
    AUTO(profile) *profile = profile_new();
    struct thread labels = {.comm = profile_add_string(profile, "python3"),
                            .name = profile_add_string(profile, "a-long-thread-n"),
                            .script = profile_add_string(profile, "/srv/manage.py"),
                            .unit = profile_add_string(profile, "web.service"),
                            .cgroup = profile_add_string(profile, "/system.slice/web.service"),
                            .container = profile_add_string(profile, "0123456789ab")};
    uint32_t thread = profile_add_thread(profile, &labels);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_SELECTION selection = SELECTION_ALL;
        assert_null(selection_add(&selection, cases[i].label, cases[i].text));
        if (selection_has_thread(&selection, profile, thread) != cases[i].matches)
            fail_msg("%s", cases[i].text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_merge_is_the_sum_of_what_is_selected_in_any_grouping),
        cmocka_unit_test(test_folded_text_has_each_stack_once_in_order_with_its_sum),
        cmocka_unit_test(test_labels_and_wakers_split_lines_and_keep_the_total),
        cmocka_unit_test(test_filters_take_id_prefixes_scripts_and_short_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
