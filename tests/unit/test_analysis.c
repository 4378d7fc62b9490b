/* Functions, call trees, differences and series, on profiles made in memory; and derived queries.
 */
#include "client/analysis/call_tree.h"
#include "client/analysis/diff.h"
#include "client/analysis/series.h"
#include "profiles.h"
#include "unit.h"

#define APP \
    { "app", 10, 0 }
#define BACKUP \
    { "backup", 20, 0 }
#define RUN(who, frames, time_ms) \
    { who, frames, .ms = (time_ms) }

static const struct query of_cpu = {.parts = 1U << KIND_CPU};

static struct profile *calls_profile(void) {
    struct profile *profile = profile_new();
    ADD_WINDOW(profile, RUN(APP, "main;parse;parse;malloc", 3000), RUN(APP, "main;parse", 1500),
               RUN(APP, "main;render;malloc", 1000),
               {APP, "main;save;fsync@/lib/libc.so.6;schedule_[k]", 2000, .reason = REASON_DISK});
    return profile;
}

static void assert_weight(const struct functions *functions, const struct function_weight *row,
                          const char *name, uint64_t self_ms, uint64_t total_ms) {
    assert_string_equal(functions->list.items[row->function].name, name);
    assert_int_equal(row->self, self_ms * 1000);
    assert_int_equal(row->total, total_ms * 1000);
}

TEST(test_recursion_counts_once_and_a_wait_is_the_self_of_its_caller) {
    AUTO(profile) *profile = calls_profile();
    AUTO(functions) *functions = functions_new(profile);
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    function_weights_rank(functions, &rows, false, 4);
    assert_int_equal(rows.count, 4);
    assert_weight(functions, &rows.items[0], "malloc", 4000, 4000);
    assert_weight(functions, &rows.items[1], "save", 2000, 2000);
    assert_weight(functions, &rows.items[2], "parse", 1500, 4500);
    assert_weight(functions, &rows.items[3], "main", 0, 7500);
}

static const struct call_node *node_checked(const struct call_tree *tree, uint32_t index,
                                            const char *name, uint64_t total_ms) {
    const struct call_node *node = &tree->nodes.items[index];
    assert_string_equal(node->function.name, name);
    assert_int_equal(node->total, total_ms * 1000);
    return node;
}

TEST(test_call_trees_go_from_the_heaviest_branch) {
    AUTO(profile) *profile = calls_profile();
    AUTO(functions) *functions = functions_new(profile);
    AUTO(call_tree) *callers = call_tree_new(functions, "malloc", CALLERS);
    const struct call_node *node = node_checked(callers, 0, "malloc", 4000);
    node = node_checked(callers, node->child, "parse", 3000);
    node = node_checked(callers, node->sibling, "render", 1000);
    assert_int_equal(node->sibling, 0);
    node = node_checked(callers, node->child, "main", 1000);
    node_checked(callers, node->child, "app", 1000);

    AUTO(call_tree) *callees = call_tree_new(functions, "par*", CALLEES);
    node = node_checked(callees, 0, "parse", 4500);
    assert_int_equal(node->self, 1500000);
    node = node_checked(callees, node->child, "parse", 3000);
    node_checked(callees, node->child, "malloc", 3000);
}

TEST(test_a_diff_compares_rates_and_leaves_out_noise) {
    AUTO(profile) *profile = profile_new();
    for (int i = 0; i < 2; i++)
        ADD_WINDOW(profile, RUN(APP, "main;parse", 1000), RUN(APP, "main;render", 3000),
                   RUN(APP, "main;cache", 2000));
    ADD_WINDOW(profile, RUN(APP, "main;parse", 5000), RUN(APP, "main;render", 3100));
    AUTO(answer) *before = answer_of(profile, &of_cpu, DETAIL_STACKS, 0, 1);
    AUTO(answer) *after = answer_of(profile, &of_cpu, DETAIL_STACKS, 2, 2);
    AUTO(comparison) *comparison = comparison_new(before, after);
    comparison_find_changes(comparison, &(struct diff_options){0});

    assert_int_equal(comparison->changed.count, 2);
    const struct change *grew = &comparison->changed.items[0], *gone = grew + 1;
    assert_string_equal(grew->function->name, "parse");
    assert_float_equal(grew->rates[BEFORE], 100000, 0.01);
    assert_float_equal(grew->rates[AFTER], 500000, 0.01);
    assert_string_equal(gone->function->name, "cache");
    assert_int_equal(comparison->stacks.count, 1);
    assert_int_equal(comparison->stacks.items[0].side, BEFORE);
    assert_int_equal(comparison->spread.count, 0);

    AUTO(comparison) *noisy = comparison_new(before, after);
    comparison_find_changes(noisy, &(struct diff_options){.with_noise = true});
    assert_int_equal(noisy->changed.count, 3);
    assert_string_equal(noisy->changed.items[1].function->name, "render");
    assert_true(noisy->changed.items[1].noise);
}

TEST(test_a_diff_names_the_caller_of_a_change_that_is_spread_thinly) {
    AUTO(profile) *profile = profile_new();
    for (uint64_t ms = 400; ms <= 800; ms += 400)
        ADD_WINDOW(profile, RUN(APP, "main;codec;a", ms), RUN(APP, "main;codec;b", ms),
                   RUN(APP, "main;codec;c", ms), RUN(APP, "main;codec;d", ms),
                   RUN(APP, "main;codec;e", ms));
    AUTO(answer) *before = answer_of(profile, &of_cpu, DETAIL_STACKS, 0, 0);
    AUTO(answer) *after = answer_of(profile, &of_cpu, DETAIL_STACKS, 1, 1);
    AUTO(comparison) *comparison = comparison_new(before, after);
    comparison_find_changes(comparison, &(struct diff_options){0});
    assert_int_equal(comparison->changed.count, 0);
    assert_int_equal(comparison->spread.count, 1);
    assert_string_equal(comparison->spread.items[0].function->name, "codec");
}

TEST(test_a_peak_is_led_by_what_rose_and_not_by_what_is_heaviest) {
    AUTO(profile) *profile = profile_new();
    for (int i = 0; i < 6; i++)
        ADD_WINDOW(profile, RUN(APP, "main;serve", 6000),
                   RUN(BACKUP, i == 3 ? "main;compress" : "main;scan", i == 3 ? 4000 : 500));
    AUTO(answer) *answer = answer_of(profile, &of_cpu, DETAIL_SPANS, 0, 5);
    assert_int_equal(series_choose_step(answer, 100), NS_PER_S);
    assert_int_equal(series_choose_step(answer, 5), 2 * PROFILE_WINDOW_NS);
    answer->coverage.untimed_ns = PROFILE_WINDOW_NS;
    assert_int_equal(series_choose_step(answer, 100), PROFILE_WINDOW_NS);
    assert_int_equal(series_choose_step(answer, 4), 2 * PROFILE_WINDOW_NS);

    AUTO(series) *series = series_new(answer, PROFILE_WINDOW_NS);
    assert_int_equal(series->steps.count, 6);
    for (size_t i = 0; i < 6; i++) {
        const struct step *step = &series->steps.items[i];
        assert_float_equal(step_rate(step, step->total), (i == 3 ? 1000000 : 650000), 0.01);
        assert_float_equal(step->of_group[0], 6000000, 0.01);
    }
    series_find_peaks(series, answer, 3);
    assert_int_equal(series->peaks.count, 1);
    const struct peak *peak = series->peaks.items;
    assert_int_equal(peak->span.start_ns, PROFILE_START_NS + 3 * PROFILE_WINDOW_NS);
    assert_int_equal(peak->span.end_ns - peak->span.start_ns, PROFILE_WINDOW_NS);
    assert_string_equal(peak->group, "backup");
    assert_string_equal(peak->function, "compress");
    assert_float_equal(peak->function_share, 0.4, 1e-6);

    /* Steps that are shorter than a window share its weight. */
    AUTO(series) *fine = series_new(answer, PROFILE_WINDOW_NS / 2);
    assert_int_equal(fine->steps.count, 12);
    assert_float_equal(fine->steps.items[7].total, 5000000, 0.01);
}

TEST(test_a_derived_query_keeps_all_that_is_not_named) {
    struct query query = {.source.socket = "socket",
                          .range.last_ns = 5,
                          .parts = 1U << KIND_CPU,
                          .debuginfo = true,
                          .json = true,
                          .filters.no_idle = true};
    assert_null(selection_add(&query.filters, LABEL_COMM, "app"));
    assert_null(selection_add(&query.filters, LABEL_REASON, "lock"));
    assert_null(selection_add_regex(&query.filters, false, "main"));
    assert_int_equal(query_filters(&query), FILTERS_ALL);

    struct query threads =
        QUERY_WITH(&query, .more_parts = PART_COUNTERS, .drop_filters = FILTERS_STACK);
    assert_int_equal(query_filters(&threads), FILTERS_THREAD);
    assert_int_equal(threads.parts, 1U << KIND_CPU | PART_COUNTERS);
    assert_string_equal(threads.source.socket, "socket");
    assert_true(threads.range.last_ns == 5 && threads.debuginfo && threads.json);

    struct query earlier = QUERY_WITH(&query, .range = &(struct range){.until_ns = 9},
                                      .drop_filters = FILTERS_THREAD, .drop_debuginfo = true);
    assert_int_equal(query_filters(&earlier), FILTERS_STACK);
    assert_true(earlier.range.until_ns == 9 && !earlier.range.last_ns && !earlier.debuginfo);
    assert_int_equal(query_filters(&query), FILTERS_ALL);
    selection_clear(&query.filters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_recursion_counts_once_and_a_wait_is_the_self_of_its_caller),
        cmocka_unit_test(test_call_trees_go_from_the_heaviest_branch),
        cmocka_unit_test(test_a_diff_compares_rates_and_leaves_out_noise),
        cmocka_unit_test(test_a_diff_names_the_caller_of_a_change_that_is_spread_thinly),
        cmocka_unit_test(test_a_peak_is_led_by_what_rose_and_not_by_what_is_heaviest),
        cmocka_unit_test(test_a_derived_query_keeps_all_that_is_not_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
