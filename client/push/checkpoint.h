/* A checkpoint is how far `push` has come, kept in the JSON file that --cursor names. Windows are
 * known by their run and sequence, so no setting of the clock makes one be skipped or sent again.
 * Errors are logged here. */
#pragma once

#include "base/vector.h"

struct push_run {
    uint64_t id;
    uint64_t next_sequence; /* every window before this has been dealt with */
    uint64_t samples_done;  /* of that window */
};

enum push_count {
    PUSH_WINDOWS_SENT,
    PUSH_WINDOWS_TOO_OLD,
    PUSH_PROFILES_ACCEPTED,
    PUSH_PROFILES_REFUSED,
    PUSH_RETRIES,
    PUSH_COUNT_COUNT,
};

struct checkpoint {
    char *path;
    int lock_fd;
    bool is_new; /* there was no file */
    VECTOR(struct push_run) runs;
    uint64_t counts[PUSH_COUNT_COUNT]; /* since the file was made */
};

/* Creates the folders if need be, and keeps any other push from the file: -EBUSY. */
int checkpoint_open(const char *path, struct checkpoint **ret);
void checkpoint_free(struct checkpoint *checkpoint);
DEFINE_AUTO(checkpoint)

/* The run's entry, added if there is none. Valid until another is added. */
struct push_run *checkpoint_run(struct checkpoint *checkpoint, uint64_t id);

/* Replace the file; a crash leaves the old one or the new. */
int checkpoint_save(const struct checkpoint *checkpoint);
