#include <string.h>

#include "runtimes/builds.h"
#include "runtimes/command.h"
#include "runtimes/scripts.h"
#include "unit.h"

/* From words between spaces. */
static struct buffer as_in_proc(const char *words) {
    struct buffer bytes = {0};
    for (size_t i = 0; i <= strlen(words); i++)
        buffer_uint(&bytes, words[i] == ' ' ? 0 : words[i], 1);
    return bytes;
}

static struct command parse(const struct runtime *runtime, const char *line) {
    AUTO_BUFFER arguments = as_in_proc(line);
    return command_parse(runtime, &arguments);
}

TEST(test_the_script_is_found_and_never_an_argument) {
    static const struct {
        const struct runtime *runtime;
        const char *line, *script;
    } cases[] = {
        {&python_runtime, "/usr/bin/python3 -u -X dev -Wignore app.py secret", "app.py"},
        {&python_runtime, "python3.13 -Im http.server secret", "http.server"},
        {&python_runtime, "python3 -mvenv secret", "venv"},
        {&python_runtime, "python3 -uc secret", ""},
        {&python_runtime, "python3 - secret", ""},
        {&python_runtime, "python3 -X", ""},
        {&python_runtime, "uwsgi secret", ""},
        {&java_runtime, "java -Dkey=secret -cp a.jar:b.jar com.example.Main secret",
         "com.example.Main"},
        {&java_runtime, "/opt/bin/java -Xmx1g -jar /srv/app.jar secret", "/srv/app.jar"},
        {&java_runtime, "java -p mods -m app/app.Main secret", "app/app.Main"},
        {&java_runtime, "java --module=app/app.Main secret", "app/app.Main"},
        {&java_runtime, "java @options secret", ""},
        {&node_runtime, "node -r hook.js --max-old-space-size=99 server secret", "server"},
        {&node_runtime, "node --inspect server.mjs secret", "server.mjs"},
        {&node_runtime, "node --new-option secret server.js", ""},
        {&node_runtime, "node -e secret.js", ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct command command = parse(cases[i].runtime, cases[i].line);
        assert_string_equal(command.script, cases[i].script);
    }
}

TEST(test_so_is_that_of_a_shell_perl_ruby_or_php) {
    static const char *const cases[][2] = {
        {"/bin/sh /etc/cron.daily/backup secret", "/etc/cron.daily/backup"},
        {"bash -euo pipefail +x --rcfile secret job.sh secret", "job.sh"},
        {"busybox sh -e -- job.sh secret", "job.sh"},
        {"bash -lc secret", ""},
        {"sh -s secret", ""},
        {"perl5.36.0 -w -I lib -Mstrict job.pl secret", "job.pl"},
        {"perl -pe secret file", ""},
        {"perl - secret", ""},
        {"ruby3.1 -r json --enable jit job.rb secret", "job.rb"},
        {"ruby -ne secret", ""},
        {"php8.2 -d key=secret -f job.php secret", "job.php"},
        {"php -r secret", ""},
        {"php --run secret", ""},
        {"php -- secret", ""},
        {"shred secret", ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *line = xstrdup(cases[i][0]);
        char *words[16] = {0}, *rest = line;
        for (char **word = words; rest; word++)
            *word = strsep(&rest, " ");
        assert_string_equal(script_of_arguments(words) ?: "", cases[i][1]);
    }
}

TEST(test_a_title_gives_its_application_and_nothing_else) {
    static const char *const cases[][2] = {
        {"gunicorn: worker [shop:app]", "shop:app"},
        {"gunicorn: master [shop:create(secret)]", "shop:create"},
        {"puma 6.4.2 (tcp://0.0.0.0:3000) [shop]", "shop"},
        {"php-fpm: pool www", "www"},
        {"sidekiq 7.1.2 shop [0 of 5 busy]", "shop"},
        {"sidekiq 7.1.2 [0 of 5 busy]", ""},
        {"postgres: secret shop 10.0.0.7(41234) idle", ""},
        {"grep [secret]", ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_true(text_is(application_of_title(cases[i][0]), cases[i][1]));
}

TEST(test_names_in_perf_maps_are_cut_to_the_function) {
    static const struct {
        const struct runtime *runtime;
        const char *entry, *name;
        uint32_t line;
    } cases[] = {
        {&java_runtime, "long a.Cart.total(int, java.lang.String[])", "a.Cart.total", 0},
        {&java_runtime, "StubRoutines (2)", "StubRoutines (2)", 0},
        {&java_runtime, "I2C/C2I adapters(0xa)", "I2C/C2I adapters(0xa)", 0},
        {&node_runtime, "JS:*total /srv/cart.js:12:15", "total (cart.js)", 12},
        {&node_runtime, "LazyCompile:~get size file:///my app/a.mjs:7", "get size (a.mjs)", 7},
        {&node_runtime, "JS:^ /srv/cart.js:3:1", "<anonymous> (cart.js:3)", 3},
        {&node_runtime, "JS:~emit node:events:467:44", "emit (node:events)", 467},
        {&node_runtime, "RegExp:a b:1", "RegExp:a b:1", 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        CLEANUP(source_function_clear) struct source_function code = {0};
        cases[i].runtime->describe_jit_code(cases[i].entry, &code);
        assert_string_equal(code.name, cases[i].name);
        assert_int_equal(code.line, cases[i].line);
    }
}

static uint32_t hold_nth(struct builds *builds, unsigned n) {
    struct runtime_build build = {.runtime = &python_runtime};
    snprintf(build.report.version, sizeof(build.report.version), "%u", n);
    return builds_hold(builds, &build, "/python");
}

TEST(test_a_build_keeps_its_number_while_a_file_holds_it_and_no_longer) {
    AUTO_FREE struct builds *builds = NEW(struct builds);
    for (unsigned n = 1; n < RUNTIME_BUILDS_MAX; n++)
        assert_int_equal(hold_nth(builds, n), n);
    assert_int_equal(hold_nth(builds, 70), 70);
    builds_release(builds, 70);
    assert_int_equal(hold_nth(builds, 100000), 0);
    assert_int_equal(builds->refused, 1);
    builds_release(builds, 70);
    assert_int_equal(hold_nth(builds, 100000), 70);
    assert_string_equal(builds->by_number[70].build.report.version, "100000");
    builds_clear(builds);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_build_keeps_its_number_while_a_file_holds_it_and_no_longer),
        cmocka_unit_test(test_the_script_is_found_and_never_an_argument),
        cmocka_unit_test(test_so_is_that_of_a_shell_perl_ruby_or_php),
        cmocka_unit_test(test_a_title_gives_its_application_and_nothing_else),
        cmocka_unit_test(test_names_in_perf_maps_are_cut_to_the_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
