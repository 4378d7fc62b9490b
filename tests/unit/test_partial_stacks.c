/* The views that read with hooks, and so build no tree of all stacks, against a plain read. */
#include <fcntl.h>
#include <glob.h>

#include "client/analysis/function_sums.h"
#include "client/analysis/top.h"
#include "format/file.h"
#include "profile/defects.h"
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#define WINDOWS 47
#define QUESTIONS 60

/* Few names, so that functions recur, and with every kind of defect. */
static uint32_t deep_stack(struct profile *window, uint64_t *random) {
    static const char *const names[] = {"main", "f", "g", "h", MARKER_TRUNCATED, MARKER_OMITTED};
    static const char *const paths[] = {"/bin/app", "/lib/libc.so.6", "[vdso]"};
    uint32_t stack = 0;
    for (uint32_t depth = random_below(random, 12); depth--;) {
        struct module module = {
            .path = profile_add_string(window, paths[random_below(random, LENGTH(paths))])};
        struct frame frame = {
            .name = profile_add_string(window, names[random_below(random, LENGTH(names))]),
            .module = profile_add_module(window, &module),
            .kind = random_below(random, 4) ? FRAME_NATIVE : FRAME_KERNEL,
            .nameless = random_below(random, 4) == 0,
        };
        stack = profile_add_stack(window, stack, profile_add_frame(window, &frame));
    }
    return stack;
}

/* Every fourth has enough samples for a shard of each process. */
static struct profile *deep_window(uint64_t sequence) {
    struct profile *window = nth_window(1, sequence);
    uint64_t random = sequence;
    size_t count = window->samples.count;
    for (size_t i = 0; count && i < (sequence % 4 ? count : 3000); i++) {
        struct sample sample = window->samples.items[i % count];
        sample.stack = deep_stack(window, &random);
        sample.total = i % 7 ? sample.total : 0;
        profile_add_sample(window, &sample);
    }
    return window;
}

static void record(const char *directory, struct store_options options) {
    AUTO(store) *store = NULL;
    assert_int_equal(store_open(directory, &options, &store), 0);
    for (uint64_t sequence = 0; sequence < WINDOWS; sequence++) {
        store_add_window(store, deep_window(sequence));
        assert_int_equal(store_flush(store), 0);
    }
}

static int store_setup(void **state) {
    int error = folder_setup(state);
    if (error == 0)
        record(*state, quick_options());
    return error;
}

static struct span random_range(uint64_t *random) {
    int64_t first = random_below(random, WINDOWS);
    int64_t end = first + 1 + random_below(random, WINDOWS - first);
    return (struct span){FIRST_WINDOW_NS + first * NS_PER_S, FIRST_WINDOW_NS + end * NS_PER_S};
}

/* By process and by defects, with the module's path for its number. */
static struct table weigh_defects(const struct profile *profile) {
    struct table weights = {0};
    AUTO_FREE uint32_t *of_stack = profile_stack_defects(profile);
    VECTOR_FOREACH(sample, &profile->samples) {
        uint32_t defects = of_stack[sample->stack];
        uint32_t path = profile->modules.items[defects_nameless_module(defects)].path;
        uint64_t key =
            text_hash(profile_string(profile, path), defects & (DEFECT_TRUNCATED | DEFECT_OMITTED));
        weights_add(&weights, text_hash(sample_comm(profile, sample), key), sample->total);
    }
    return weights;
}

static void assert_same_defects(const struct profile *profile, const struct profile *plain) {
    AUTO_TABLE found = weigh_defects(profile);
    AUTO_TABLE expected = weigh_defects(plain);
    assert_int_equal(found.count, expected.count);
    TABLE_FOREACH(entry, &expected)
        assert_int_equal(table_number(&found, entry->key), entry->number);
}

/* Returns the number of rows. */
static size_t assert_same_rows(struct function_sums *sums, const struct profile *plain) {
    AUTO(functions) *functions = functions_new(plain);
    AUTO_VECTOR function_weights rows = {0};
    functions_weigh(functions, &rows);
    function_weights_rank(functions, &rows, false, 0);
    function_weights_rank(&sums->functions, &sums->rows, false, 0);
    assert_int_equal(sums->rows.count, rows.count);
    VECTOR_FOREACH(expected, &rows) {
        const struct function_weight *row = VECTOR_AT(&sums->rows, expected - rows.items);
        const struct function *function = &sums->functions.list.items[row->function];
        assert_string_equal(profile_string(sums->functions.profile, row->process),
                            profile_string(plain, expected->process));
        assert_string_equal(function->name, functions->list.items[expected->function].name);
        assert_string_equal(function->module, functions->list.items[expected->function].module);
        assert_int_equal(function->kind, functions->list.items[expected->function].kind);
        assert_int_equal(row->self, expected->self);
        assert_int_equal(row->total, expected->total);
    }
    assert_same_defects(sums->functions.profile, plain);
    return rows.count;
}

TEST(test_defects_are_markers_anywhere_and_a_nameless_innermost_user_frame) {
    AUTO(profile) *profile = profile_new();
    uint32_t module =
        profile_add_module(profile, &(struct module){.path = profile_add_string(profile, "/app")});
    uint32_t name = profile_add_string(profile, "f");
    uint32_t named = profile_add_frame(profile, &(struct frame){.name = name, .module = module});
    uint32_t kernel =
        profile_add_frame(profile, &(struct frame){.name = name, .kind = FRAME_KERNEL});
    uint32_t all = profile_add_defects(profile, DEFECT_TRUNCATED | DEFECT_OMITTED, module);
    uint32_t in_kernel = profile_add_stack(profile, all, kernel);
    uint32_t in_named = profile_add_stack(profile, all, named);
    uint32_t whole = profile_add_stack(profile, 0, named);

    AUTO_FREE uint32_t *defects = profile_stack_defects(profile);
    assert_int_equal(defects_nameless_module(defects[all]), module);
    assert_int_equal(defects[in_kernel], defects[all]);
    assert_int_equal(defects[in_named], DEFECT_TRUNCATED | DEFECT_OMITTED);
    assert_int_equal(defects[whole], 0);
}

static uint32_t call(struct profile *profile, uint32_t stack, const char *path,
                     struct frame frame) {
    struct module module = {.path = profile_add_string(profile, path)};
    frame.module = profile_add_module(profile, &module);
    frame.name = profile_add_string(profile, "f");
    return profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
}

TEST(test_php_and_what_its_builtins_call_need_no_names) {
    AUTO(profile) *profile = profile_new();
    struct frame nameless = {.nameless = true}, builtin = {.kind = FRAME_INTERPRETED};
    struct frame source = {.kind = FRAME_INTERPRETED,
                           .file = profile_add_string(profile, "/a.php")};
    uint32_t starting = call(profile, 0, "/php", nameless);
    uint32_t script = call(profile, starting, "/a.php", source);
    uint32_t in_builtin = call(profile, script, "[jit]", builtin);
    uint32_t excused[] = {starting, call(profile, script, "/php", nameless),
                          call(profile, in_builtin, "/library", nameless)};
    uint32_t callback = call(profile, in_builtin, "/a.php", source);
    uint32_t in_library = call(profile, callback, "/library", nameless);

    AUTO_FREE uint32_t *defects = profile_stack_defects(profile);
    for (size_t i = 0; i < LENGTH(excused); i++)
        assert_int_equal(defects[excused[i]], 0);
    assert_int_equal(defects_nameless_module(defects[in_library]),
                     profile_leaf(profile, in_library)->module);
}

TEST(test_sums_over_shards_or_over_one_profile_are_the_weights_of_the_merged_tree) {
    AUTO(reader) *reader = reader_of_directory(*state);
    AUTO(profile) *everything = reader_read(reader, &SELECTION_ALL, NULL);
    size_t rows = 0;
    for (uint64_t i = 0, random = 0; i < QUESTIONS; i++) {
        AUTO_SELECTION selection = random_question(&random).selection;
        struct span range = random_range(&random);
        selection.since_ns = range.start_ns;
        selection.until_ns = range.end_ns;
        selection.detail = DETAIL_STACKS;
        AUTO(profile) *plain =
            i % 3 ? reader_read(reader, &selection, NULL) : profile_select(everything, &selection);
        AUTO_FUNCTION_SUMS sums = {0};
        struct stack_hooks hooks = function_sums_hooks(&sums);
        selection.hooks = &hooks;
        AUTO(profile) *hooked =
            i % 3 ? reader_read(reader, &selection, NULL) : profile_select(everything, &selection);
        assert_ptr_equal(sums.functions.profile, hooked);
        rows += assert_same_rows(&sums, plain);
    }
    assert_true(rows / QUESTIONS > 50);
}

/* A read reaches this after most of the other shards. */
static void damage_last_stacks(const char *path) {
    AUTO_DECODER decoder = {0};
    AUTO(file) *file = NULL;
    assert_int_equal(file_open(open(path, O_RDWR), &decoder, &file), 0);
    assert_int_equal(file_read_directory(file, &decoder), 0);
    off_t offset = 0;
    VECTOR_FOREACH(entry, &file->directory.blocks)
        offset = entry->type == BLOCK_STACKS ? (off_t)(entry->offset + entry->size / 2) : offset;
    assert_int_equal(pwrite(file->fd, "damage", 6, offset), 6);
}

TEST(test_sums_start_over_without_a_damaged_file) {
    AUTO_FREE char *directory = xasprintf("%s/damaged", (char *)*state);
    record(directory, quick_options());
    AUTO_FREE char *pattern = xasprintf("%s/profiles/cpu/*", directory);
    CLEANUP(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    damage_last_stacks(found.gl_pathv[0]);

    AUTO(reader) *reader = reader_of_directory(directory);
    AUTO_FUNCTION_SUMS sums = {0};
    struct stack_hooks hooks = function_sums_hooks(&sums);
    struct selection selection = SELECTION_ALL;
    selection.detail = DETAIL_STACKS;
    selection.hooks = &hooks;
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *hooked = reader_read(reader, &selection, &coverage);
    assert_int_equal(coverage.skipped.count, 1);
    assert_ptr_equal(sums.functions.profile, hooked);
    selection.hooks = NULL;
    AUTO(profile) *plain = reader_read(reader, &selection, NULL);
    assert_true(assert_same_rows(&sums, plain) > 0);
}

/* Returns whether the answer with the limit had fewer stacks. */
static bool assert_same_top(const struct query *query, enum label label, enum top_order order,
                            size_t limit) {
    AUTO(answer) *plain = NULL;
    AUTO(answer) *answer = NULL;
    assert_int_equal(answer_load(query, DETAIL_THREADS | DETAIL_STACKS, &plain), 0);
    assert_int_equal(answer_open(query, DETAIL_THREADS | DETAIL_STACKS, &answer), 0);
    AUTO(top) *all = top_new(plain, label);
    top_sort(all, order);
    AUTO(top) *top = top_read(answer, label, order, limit);

    assert_int_equal(answer->total, plain->total);
    assert_same_defects(answer->profile, plain->profile);
    assert_int_equal(top->rows.count, all->rows.count);
    for (size_t i = 0; i < MIN(limit, all->rows.count); i++) {
        const struct top_row *row = &top->rows.items[i], *expected = &all->rows.items[i];
        assert_string_equal(top_row_name(top, row), top_row_name(all, expected));
        assert_int_equal(row->thread->tid, expected->thread->tid);
        assert_int_equal(row->threads, expected->threads);
        assert_memory_equal(row->values, expected->values, sizeof(row->values));
        assert_memory_equal(&row->estimate, &expected->estimate, sizeof(row->estimate));
        assert_int_equal(row->hottest.weight, expected->hottest.weight);
        assert_string_equal(top->functions->list.items[row->hottest.function].name,
                            all->functions->list.items[expected->hottest.function].name);
    }
    return answer->profile->stacks.count < plain->profile->stacks.count;
}

static struct query top_query(struct span range, unsigned parts) {
    return (struct query){.range = {.since_ns = range.start_ns, .until_ns = range.end_ns},
                          .parts = parts | PART_COUNTERS};
}

TEST(test_the_first_rows_of_top_are_those_of_a_plain_read) {
    static const enum label labels[] = {LABEL_PID, LABEL_THREAD, LABEL_UNIT, LABEL_SCRIPT};
    size_t shortened = 0;
    for (uint64_t i = 0, random = 0; i < QUESTIONS; i++) {
        AUTO_SELECTION filters = random_question(&random).selection;
        struct query query = top_query(random_range(&random), filters.parts);
        query.filters = filters;
        VECTOR_PUSH(&query.source.dirs, *state);
        enum top_order order = random_below(&random, ORDER_COUNT);
        shortened += assert_same_top(&query, labels[i % LENGTH(labels)], order, 1 + i % 5);
        VECTOR_FREE(&query.source.dirs);
    }
    assert_true(shortened > QUESTIONS / 5);
}

/* Samples that are kept five windows at a time widen the range, and the counters alone do not. */
TEST(test_top_reads_again_if_the_counters_alone_chose_other_rows) {
    AUTO_FREE char *fine = xasprintf("%s/fine", (char *)*state);
    AUTO_FREE char *mixed = xasprintf("%s/mixed", (char *)*state);
    struct store_options options = quick_options();
    record(mixed, options);
    options.steps[1].after_ns = NS_PER_DAY;
    record(fine, options);
    AUTO_FREE char *fine_counters = xasprintf("%s/counters", fine);
    AUTO_FREE char *mixed_counters = xasprintf("%s/counters", mixed);
    assert_int_equal(renameat2(AT_FDCWD, fine_counters, AT_FDCWD, mixed_counters, RENAME_EXCHANGE),
                     0);

    size_t read_again = 0;
    for (int64_t window = 0; window < 20; window++) {
        int64_t start_ns = FIRST_WINDOW_NS + window * NS_PER_S;
        struct query query =
            top_query((struct span){start_ns, start_ns + NS_PER_S}, 1U << KIND_CPU);
        VECTOR_PUSH(&query.source.dirs, mixed);
        read_again += !assert_same_top(&query, LABEL_PID, ORDER_CPU, 1);
        VECTOR_FREE(&query.source.dirs);
    }
    assert_in_range(read_again, 1, 19);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defects_are_markers_anywhere_and_a_nameless_innermost_user_frame),
        cmocka_unit_test(test_php_and_what_its_builtins_call_need_no_names),
        cmocka_unit_test(
            test_sums_over_shards_or_over_one_profile_are_the_weights_of_the_merged_tree),
        cmocka_unit_test(test_sums_start_over_without_a_damaged_file),
        cmocka_unit_test(test_the_first_rows_of_top_are_those_of_a_plain_read),
        cmocka_unit_test(test_top_reads_again_if_the_counters_alone_chose_other_rows),
    };
    return cmocka_run_group_tests(tests, store_setup, folder_teardown);
}
