#include "runtimes/scripts.h"

#include "runtimes/runtime.h"

/* An interpreter's options. Several letters can be in one word. */
struct syntax {
    const char *without_script; /* the code is an argument, or is read from stdin */
    const char *with_value;     /* the rest of the word, or else the next word */
    const char *with_rest;      /* the rest of the word, if there is any */
    const char *const *long_with_value;
    bool others_have_script; /* any other long option leaves the next word to be the script */
};

static const struct syntax shell = {"cs", "", "", LIST("--rcfile", "--init-file", "--emulate"),
                                    true};
static const struct syntax perl = {"eE", "I", "CDFMmVix:=", LIST(NULL), true};
static const struct syntax ruby = {"e", "CEIXr", "Fix:",
                                   LIST("--enable", "--disable", "--encoding", "--dump",
                                        "--external-encoding", "--internal-encoding",
                                        "--backtrace-limit", "--crash-report", "--parser"),
                                   true};
static const struct syntax php = {"BERSar", "cdtz", "", LIST("--define", "--php-ini"), false};

bool name_is_of_shell(const char *name) {
    return word_is_any(name, LIST("sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"));
}

/* The name, or that with a version such as "ruby3.1". */
static bool is_named(const char *program, const char *name) {
    struct text rest = text_of(program);
    return text_strip_start(&rest, name) && !rest.at[strspn(rest.at, "0123456789.")];
}

static const struct syntax *syntax_of(const char *program) {
    return name_is_of_shell(program)   ? &shell
           : is_named(program, "perl") ? &perl
           : is_named(program, "ruby") ? &ruby
           : is_named(program, "php")  ? &php
                                       : NULL;
}

#define NO_SCRIPT (-1)

/* How many words after an option are its values, or NO_SCRIPT. */
static int values_of(const struct syntax *syntax, const char *option) {
    if (option[1] == '-')
        return word_is_any(option, syntax->long_with_value)              ? 1
               : syntax->others_have_script || !strcmp(option, "--file") ? 0
                                                                         : NO_SCRIPT;
    int values = 0;
    for (const char *letter = option + 1; *letter && !strchr(syntax->with_rest, *letter);
         letter++) {
        if (strchr(syntax->without_script, *letter))
            return NO_SCRIPT;
        if (strchr(syntax->with_value, *letter))
            return !letter[1];
        /* As in "-euo pipefail". */
        values += syntax == &shell && strchr("oO", *letter);
    }
    return option[1] || syntax == &shell ? values : NO_SCRIPT;
}

const char *script_of_arguments(char *const *arguments) {
    arguments += *arguments && !strcmp(basename(*arguments), "busybox");
    if (!*arguments)
        return NULL;
    const struct syntax *syntax = syntax_of(basename(*arguments));
    if (!syntax)
        return python_runtime.script(arguments);
    int values = 0;
    for (char *const *word = arguments + 1; *word && values != NO_SCRIPT; word++) {
        if (values)
            values--;
        else if (!strcmp(*word, "--"))
            return syntax == &php ? NULL : word[1];
        else if (**word == '-' || (**word == '+' && syntax == &shell))
            values = values_of(syntax, *word);
        else
            return *word;
    }
    return NULL;
}

/* "php-fpm: pool www"; "sidekiq 7.1.2 shop [0 of 5 busy]"; and as gunicorn and puma have it,
 * "gunicorn: worker [shop:app]". */
struct text application_of_title(const char *title) {
    struct text rest = text_trim(text_of(title));
    struct text first = text_take_word(&rest), last = text_take_last_word(&rest);
    struct text second = text_take_word(&rest), third = text_take_word(&rest);
    if (text_is(first, "php-fpm:") && text_is(second, "pool") && !third.length)
        return last;
    if (text_is(first, "sidekiq") && text_is(last, "busy]") && !text_starts(third, "["))
        return third;
    bool is_title = text_ends(first, ":") || text_is(first, "puma");
    if (!is_title || !text_strip_start(&last, "[") || !text_strip_end(&last, "]"))
        return (struct text){"", 0};
    /* gunicorn can call a factory, with arguments. */
    return text_take_until(&last, '(');
}
