/* Makes a profile of a raw window: names for its frames, labels for its threads, and reasons and
 * targets for its waits. */
#pragma once

#include "naming/containers.h"
#include "naming/dictionary.h"
#include "naming/raw_window.h"
#include "processes/mapped_files.h"
#include "processes/sleepers.h"
#include "runtimes/programs.h"
#include "runtimes/runtimes.h"

/* Remembers the names of kernel functions and of users from one window to the next. */
struct namer;

/* What they point at outlives the namer. */
struct namer_options {
    struct capture *capture;
    struct dictionary *dictionary;
    struct mapped_files *files;
    struct sleepers *sleepers;
    struct runtimes *runtimes;
    struct known_programs *programs;
    struct containers *containers;
    bool names_targets;
    const struct probe *probes; /* by their numbers */
};

/* The bit of the part that such counts are stored in. */
unsigned part_of_count(enum count_kind kind);

struct namer *namer_new(const struct namer_options *options);
void namer_free(struct namer *namer);

/* A new profile with one window, and with only those parts that its `window.parts` names. Windows
 * come in order. */
struct profile *namer_name(struct namer *namer, const struct raw_window *raw_window);
/* The same for a snapshot, which leaves no trace. If it has only the waits in progress, `open` is
 * the open window, which shows how long those have been tried; else it is NULL. */
struct profile *namer_name_snapshot(struct namer *namer, const struct raw_window *snapshot,
                                    const struct raw_window *open);

/* Call after each window has finished. */
void namer_expire(struct namer *namer);
