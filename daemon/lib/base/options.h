/* Command-line options as tables: one row gives an option's name, its parser and its help. */
#pragma once

#include "base/vector.h"

struct option_spec {
    const char *name;  /* without the dashes; NULL ends a table */
    char letter;       /* or 0 */
    const char *value; /* its name in the help, such as "FILE"; NULL if the option takes none */
    /* Store `text` in `target`. Returns NULL, or what is wrong, in words that can follow the
     * option, the quoted text and a colon. `text` lives as long as the program. */
    const char *(*parse)(const char *text, void *target);
    void *target;
    const char *help;
};

typedef VECTOR(const char *) string_list;

/* For option_choice: `index` becomes the position of the word among `words`, which end in NULL. */
struct choice {
    const char *const *words;
    int index;
};

/* Parsers, each with the type of its target. */
const char *option_flag(const char *text, void *target);    /* bool */
const char *option_string(const char *text, void *target);  /* const char *, never empty */
const char *option_strings(const char *text, void *target); /* string_list: one more each time */
const char *option_folders(const char *text, void *target); /* string_list, of folders that exist */
const char *option_number(const char *text, void *target);  /* uint64_t */
const char *option_size(const char *text, void *target);    /* uint64_t bytes */
const char *option_duration(const char *text, void *target); /* int64_t nanoseconds, above zero */
const char *option_choice(const char *text, void *target);   /* struct choice */

/* Parse the arguments after argv[0] by `tables`, which end in NULL. `command` is the client's, for
 * messages; the daemon has none. Returns the position of the first operand, with the operands moved
 * to the end; or -EINVAL, logged. With `in_order`, the first operand ends the options. */
int options_parse(const struct option_spec *const *tables, const char *command, bool in_order,
                  int argc, char **argv);

void options_print_help(const struct option_spec *table);
