/* Makes a profile of a tally: names for its frames, labels for its threads, reasons for its waits.
 */
#pragma once

#include "naming/cgroups.h"
#include "naming/kernel_symbols.h"
#include "naming/raw_window.h"
#include "processes/mapped_files.h"
#include "processes/sleepers.h"
#include "runtimes/functions.h"
#include "runtimes/instances.h"

/* What the recorder knows, by which hashes and addresses are named. */
struct knowledge {
    struct catalog catalog;
    struct files *files;
    struct sleepers *sleepers;
    struct kernel_symbols kernel;
    struct users users;
    struct builds builds;
    struct codes codes;
    struct processes *processes;
};

/* A new profile with one window. The tally is left as it was. */
struct profile *tally_name(const struct tally *tally, struct knowledge *knowledge);
