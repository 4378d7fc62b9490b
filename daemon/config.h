/* The daemon's settings: defaults, then the INI file, then flags. */
#pragma once

#include "capture/capture.h"
#include "store/store.h"

#define EXIT_USAGE 2

struct config {
    char *file; /* the INI file that was read, or NULL */
    char *state_dir;
    char *socket; /* NULL in a private daemon */
    char *cgroup; /* NULL for the whole host */
    uint64_t frequency_hz;
    int64_t window_ns;
    int64_t retain_ns;
    uint64_t max_size_bytes;
    bool faults, targets;
    uint64_t wait_budget;       /* waits unwound a second on each CPU */
    uint64_t count_entries;     /* 0: choose from the number of CPUs */
    uint64_t unwind_size_bytes; /* 0: likewise */
    struct compaction compaction[COMPACTION_STEPS];
    bool check; /* --check: test the host and exit */
};

/* Returns 0 with `ret` filled; 1 after answering --help or --version, when the caller exits with 0;
 * or -errno after logging the flag or line at fault, when the caller exits with EXIT_USAGE. */
int config_parse(int argc, char **argv, struct config *ret);

/* For a config that is all zeroes. */
void config_set_defaults(struct config *config);

/* The result borrows from `config`. */
struct capture_options config_capture_options(const struct config *config);

void config_clear(struct config *config);

#define AUTO_CONFIG __attribute__((cleanup(config_clear))) struct config
