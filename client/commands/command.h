/* A command is one file in commands/, which defines a `const struct command NAME_command`, and one
 * line in the list below. */
#pragma once

#include "client/cli/options.h"

#define COMMANDS(X) \
    X(status)       \
    X(top)          \
    X(report)       \
    X(timeline)     \
    X(flame)        \
    X(annotate)     \
    X(diff)         \
    X(stalls)       \
    X(why)          \
    X(stacks)       \
    X(events)       \
    X(record)       \
    X(folded)       \
    X(save)         \
    X(export)       \
    X(push)         \
    /* end of the list */

struct command {
    const char *name;
    const char *operand; /* the name of its one operand, such as "FUNCTION"; NULL if it has none */
    const char **operand_target; /* where the operand is stored */
    /* Or any number of them, ended by NULL. The first one then ends the options. */
    char ***operands_target;
    const char *summary;               /* one line, for the list of commands */
    const char *details;               /* whole lines for --help: more about it, and examples */
    unsigned shared;                   /* enum shared_options */
    const struct option_spec *options; /* its own, with targets in its file; may be NULL */
    /* Returns 0, or a -errno that has been logged. The program then exits with 2 for ERROR_USAGE,
     * 3 for ERROR_UNAVAILABLE and 1 for any other. It checks that stdout was written. A
     * positive result is the exit status itself. */
    int (*run)(const struct query *query);
};

#define COMMAND_DECLARE(name) extern const struct command name##_command;
COMMANDS(COMMAND_DECLARE)
