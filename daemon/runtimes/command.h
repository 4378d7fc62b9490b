/* What is kept of a process's command line: its script. */
#pragma once

#include "base/buffer.h"
#include "runtimes/runtime.h"

#define SCRIPT_BYTES 256

struct command {
    char script[SCRIPT_BYTES]; /* its end, if it is longer */
};

/* Ended by NULL, for the caller to free. The words are borrowed, and each must end in a NUL. */
char **command_words(const struct buffer *bytes);

/* Copy a script's name, or its end if it is too long. */
void script_keep(char kept[SCRIPT_BYTES], struct text script);

/* From words that each end in a NUL, as /proc has them. */
struct command command_parse(const struct runtime *runtime, const struct buffer *arguments);

/* All zeroes once the process has gone. It can block on the process's memory: for a child. */
struct command command_read(const struct runtime *runtime, pid_t pid);
/* One of its files in /proc, likewise; empty if that cannot be read. */
void command_read_file(pid_t pid, const char *name, struct buffer *ret);
