/* Whether this host, with these settings, can record. Every finding comes with its remedy. */
#pragma once

#include "config.h"

/* For --check: print a line on stdout for each test. Negative if any failed. */
int check_report(const struct config *config);

/* Before recording: log only the warnings and failures. Negative if the daemon must not start. */
int check_start(const struct config *config);

struct kernel_version {
    unsigned major, minor, patch;
};

/* The upstream version, from `uname -r` and `uname -v`: Debian's is only in the second. */
struct kernel_version kernel_version_parse(const char *release, const char *build);

/* NULL if that version is safe to record on, else why not, in words that can follow its name. */
const char *kernel_version_fault(struct kernel_version version);
