#include "base/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define HELP_COLUMN 28
/* getopt's value for an option is this plus its position, which no letter can equal. */
#define FIRST_LONG_VALUE 256

const char *option_flag(UNUSED const char *text, void *target) {
    *(bool *)target = true;
    return NULL;
}

const char *option_string(const char *text, void *target) {
    if (!*text)
        return "must not be empty";
    *(const char **)target = text;
    return NULL;
}

const char *option_strings(const char *text, void *target) {
    if (!*text)
        return "must not be empty";
    VECTOR_PUSH((string_list *)target, text);
    return NULL;
}

const char *option_folders(const char *text, void *target) {
    struct stat status;
    if (stat(text, &status) < 0)
        return strerror(errno);
    return S_ISDIR(status.st_mode) ? option_strings(text, target) : "not a folder";
}

const char *option_number(const char *text, void *target) {
    return number_parse(text, target);
}

const char *option_size(const char *text, void *target) {
    return size_parse(text, target);
}

const char *option_duration(const char *text, void *target) {
    const char *problem = duration_parse(text, target);
    return problem ?: *(int64_t *)target > 0 ? NULL : "must be longer than zero";
}

const char *option_choice(const char *text, void *target) {
    struct choice *choice = target;
    for (choice->index = 0; choice->words[choice->index]; choice->index++)
        if (strcmp(text, choice->words[choice->index]) == 0)
            return NULL;
    static struct word_list problem;
    problem = words_join("choose from ", choice->words, choice->index, ", ");
    return problem.text;
}

struct parser {
    VECTOR(const struct option_spec *) specs;
    VECTOR(struct option) longs;
    VECTOR(char) letters;
};

static void parser_clear(struct parser *parser) {
    VECTOR_FREE(&parser->specs);
    VECTOR_FREE(&parser->longs);
    VECTOR_FREE(&parser->letters);
}

static void parser_add(struct parser *parser, const struct option_spec *spec) {
    VECTOR_PUSH(&parser->longs, (struct option){
                                    .name = spec->name,
                                    .has_arg = spec->value ? required_argument : no_argument,
                                    .val = FIRST_LONG_VALUE + (int)parser->specs.count,
                                });
    VECTOR_PUSH(&parser->specs, spec);
    if (spec->letter)
        VECTOR_PUSH(&parser->letters, spec->letter);
    if (spec->letter && spec->value)
        VECTOR_PUSH(&parser->letters, ':');
}

static const struct option_spec *parser_find(const struct parser *parser, int value) {
    if (value >= FIRST_LONG_VALUE)
        return *VECTOR_AT(&parser->specs, value - FIRST_LONG_VALUE);
    VECTOR_FOREACH(spec, &parser->specs)
        if (value && value == (*spec)->letter)
            return *spec;
    return NULL;
}

static int refuse_option(const struct parser *parser, const char *word, const char *command) {
    const struct option_spec *spec = parser_find(parser, optopt);
    if (spec && spec->value)
        return log_refusal(-EINVAL, "--%s needs a value: --%s %s", spec->name, spec->name,
                           spec->value);
    if (spec)
        return log_refusal(-EINVAL, "--%s takes no value", spec->name);
    const char letter[] = {'-', (char)optopt, '\0'};
    if (!command)
        return log_refusal(-EINVAL, "unknown option %s (see lookbackd --help)",
                           optopt ? letter : word);
    return log_refusal(-EINVAL, "%s has no option %s (see \"lookback %s --help\")", command,
                       optopt ? letter : word, command);
}

int options_parse(const struct option_spec *const *tables, const char *command, bool in_order,
                  int argc, char **argv) {
    CLEANUP(parser_clear) struct parser parser = {0};
    if (in_order)
        VECTOR_PUSH(&parser.letters, '+');
    VECTOR_PUSH(&parser.letters, ':');
    for (; *tables; tables++)
        for (const struct option_spec *spec = *tables; spec->name; spec++)
            parser_add(&parser, spec);
    VECTOR_PUSH(&parser.longs, (struct option){0});
    VECTOR_PUSH(&parser.letters, '\0');

    optind = 0;
    for (int value;
         (value = getopt_long(argc, argv, parser.letters.items, parser.longs.items, NULL)) >= 0;) {
        const struct option_spec *spec = parser_find(&parser, value);
        if (!spec)
            return refuse_option(&parser, argv[optind - 1], command);
        const char *problem = spec->parse(optarg, spec->target);
        if (problem)
            return log_refusal(-EINVAL, "--%s \"%s\": %s", spec->name, optarg ?: "", problem);
    }
    return optind;
}

void options_print_help(const struct option_spec *table) {
    for (; table->name; table++) {
        int width = table->letter ? printf("  -%c, ", table->letter) : printf("      ");
        width += printf("--%s %s", table->name, table->value ?: "");
        printf("%*s%s\n", MAX(HELP_COLUMN - width, 1), "", table->help);
    }
}
