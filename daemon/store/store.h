/* The daemon's side of a state directory. One thread encodes windows, and a worker writes, compacts
 * and expires; no function here waits for them, except store_flush() and store_free(). Call them
 * from one thread, except for an iterator. */
#pragma once

#include "base/units.h"
#include "profile/profile.h"

/* One step of compaction. Ages, like `retain_ns`, are in recorded time: the sum of the lengths of
 * later windows, which no setting of the clock can change. */
struct compaction {
    int64_t length_ns;     /* of the files made, aligned to the clock; 0 turns the step off */
    int64_t after_ns;      /* how old the newest window of such a file must be */
    int64_t resolution_ns; /* of their weights; 0 keeps each window's */
};

#define COMPACTION_STEPS 2
/* As the second step's `after_ns`: its files keep their windows until the store needs the room. */
#define AFTER_AUTO (-1)

struct store_options {
    int64_t retain_ns;
    int64_t recent_ns;       /* with AFTER_AUTO, detail gives way before history this young does */
    uint64_t max_bytes;      /* for the whole directory */
    uint64_t reserved_bytes; /* of that, left for STATE_DIR/cache */
    uint64_t memory_bytes;   /* for a compaction; as much again for windows not yet written */
    struct compaction steps[COMPACTION_STEPS];
    gid_t group; /* may read the store; -1 for the process's own */
};

/* 7 days, of which one is recent; 64 MiB a CPU, at least 1 GiB; files of 5 minutes, and then of 1
 * hour, with weights by the minute when room is short; the group "lookback" if there is one. */
struct store_options store_default_options(unsigned cpus);

/* What the daemon leaves of a directory's size for its cache. */
static inline uint64_t store_cache_bytes(uint64_t max_bytes) {
    return MIN(max_bytes / 8, 512 * MIB);
}

struct store;

/* Create the directory if need be, lock it, and finish what a crash interrupted. Logs why it
 * fails; -EBUSY if another daemon has the directory. */
int store_open(const char *directory, const struct store_options *options, struct store **ret);

/* Write the windows that wait, if the disk takes them, abandon any compaction, and close. */
void store_free(struct store *store);
DEFINE_AUTO(store)

/* Take over a finished window: a profile with one entry in `windows`, whose `recorded_parts` says
 * which files to write. All its samples count for that window, whatever their span. If the clock
 * stepped, its start should be its end less its true length. */
void store_add_window(struct store *store, struct profile *window);

/* Wait until the worker has nothing left that it can do. Returns the error that keeps windows
 * from the disk, or 0. */
int store_flush(struct store *store);

struct store_status {
    int64_t start_ns, end_ns; /* of all that is held, on disk or waiting; 0 if nothing is */
    int64_t times_start_ns;   /* from when every record has its time; 0 if the newest have none */
    int64_t reach_ns;         /* what the limits will hold at the present rate; 0 if unknown */
    uint64_t bytes, files;
    uint64_t windows_written, windows_queued, windows_dropped;
    uint64_t compactions, files_expired;
    uint64_t write_errors;
    int write_error;         /* the -errno that keeps windows from the disk now, or 0 */
    int64_t stalled_ns;      /* for how long a write has hung, once that is long; otherwise 0 */
    bool directory_was_lost; /* deleted or replaced, at some time since the store was opened */
    uint64_t bad_files;      /* cut, corrupt or of a newer format */
    char last_bad_file[128]; /* relative to the directory */
};

struct store_status store_status(struct store *store);

/* An iterator over the files and waiting windows that have any of `parts` in a range. It needs no
 * cleanup, and misses no window however the store changes meanwhile, but may give one twice. */
struct store_iterator {
    int64_t since_ns, until_ns;
    unsigned parts;
    uint64_t position; /* start at 0 */
    bool avoids_disk;  /* files are -ETIMEDOUT, and only the windows in memory are given */
};

#define STORE_NAME_MAX 128

/* Returns 1 with the next file's name and a descriptor that the caller closes, or 0 at the end.
 * The descriptor is a -errno if the file cannot be opened. To open and to close a file can wait for
 * the disk, so any thread may call this. */
int store_iterator_next(struct store *store, struct store_iterator *iterator,
                        char name[STORE_NAME_MAX], int *ret_fd);
