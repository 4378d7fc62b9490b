/* What is kept of a process's command line: its script, and whether it has its runtime's option. */
#pragma once

#include "base/buffer.h"
#include "runtimes/runtime.h"

#define SCRIPT_BYTES 256

struct command {
    char script[SCRIPT_BYTES]; /* its end, if it is longer */
    bool lacks_option;
};

/* From words that each end in a NUL, as /proc has them. */
struct command command_parse(const struct runtime *runtime, const struct buffer *arguments,
                             const struct buffer *environment);

/* All zeroes once the process has gone. It can block on the process's memory: for a child. */
struct command command_read(const struct runtime *runtime, pid_t pid);
