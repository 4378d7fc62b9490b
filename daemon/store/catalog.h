/* Inside the store: what it holds, and the parts of the worker's job.
 *
 * The loop's thread appends entries and reads them; only the worker changes or removes one. So the
 * worker needs the lock to change an entry or to walk the list, but not to read an entry. Neither
 * thread holds the lock while it waits for the disk to write. */
#pragma once

#include "store/disk.h"
#include "store/file.h"
#include "store/store.h"

#include <pthread.h>

enum entry_state {
    ENTRY_QUEUED,  /* a part of `window` */
    ENTRY_ENCODED, /* in `encoded`, waiting for the disk */
    ENTRY_STORED,
};

/* One file, or one part of a window that is to be one. */
struct entry {
    uint64_t serial;
    enum entry_state state;
    struct summary summary;
    char *path;
    uint64_t bytes;         /* on the disk */
    int error;              /* why it cannot be read, or 0 */
    bool unknown;           /* not even its summary could be read */
    struct profile *window; /* shared by the entries of its parts */
    struct buffer encoded;  /* while queued, what the loop's thread made for a query, if anything */
};

typedef VECTOR(struct entry *) entry_list;

struct store {
    char *directory;
    struct store_options options;
    struct disk disk;

    pthread_mutex_t lock;
    pthread_cond_t work_added, work_done;
    entry_list entries; /* by serial */
    uint64_t last_serial;
    int64_t position_ns;   /* of the newest window */
    int64_t last_added_ns; /* on CLOCK_MONOTONIC */
    size_t queued_bytes;
    struct store_status counts;
    uint64_t asked, done; /* rounds of work */
    bool stopping;

    /* The worker's own. */
    pthread_t worker;
    bool worker_started;
    ZSTD_CCtx *zstd;
    bool compacting;                            /* so nothing may expire: it could be an input */
    unsigned compaction_delay, compaction_wait; /* in windows, after a failure */
};

static inline void store_unlock(struct store **store) {
    pthread_mutex_unlock(&(*store)->lock);
}

/* Hold the lock to the end of the scope. */
#define STORE_LOCKED(store_) \
    CLEANUP(store_unlock)    \
    __attribute__((unused)) struct store *locked_ = (pthread_mutex_lock(&(store_)->lock), store_)

static inline uint64_t disk_bytes(uint64_t file_size) {
    return roundup(file_size, 4096);
}

/* With the lock held: append an entry. Its path is the summary's unless one is given. */
struct entry *catalog_add(struct store *store, const struct summary *summary, const char *path,
                          enum entry_state state);
void entry_free(struct entry *entry);

/* The rest are for the worker, without the lock. */

/* The entries in a state, oldest first. The caller frees the list's items. */
entry_list catalog_list(struct store *store, enum entry_state state);

/* Remove an entry, and its file if it has one. If that cannot be removed, both stay. */
int catalog_remove(struct store *store, struct entry *entry);

/* Note and log that a file cannot be read. */
void catalog_mark_bad(struct store *store, struct entry *entry, int error);

/* Open an entry's file and read its directory. */
int catalog_open(struct store *store, const struct entry *entry, struct decoder *decoder,
                 struct file **ret);

/* Find the files, and remove what a crash left of a write or a compaction. */
int catalog_load(struct store *store);

/* Remove what is too old, and then the oldest until `room` more bytes fit. Returns whether
 * anything went. */
bool catalog_expire(struct store *store, uint64_t room);

static inline uint64_t store_capacity(const struct store *store) {
    return store->options.max_bytes - MIN(store->options.reserved_bytes, store->options.max_bytes);
}

/* Write the windows that wait. Returns the error that keeps them from the disk, or 0. */
int store_write_windows(struct store *store);

/* Do the next compaction that is due. Returns 1 if there may be another, 0 or -errno. */
int store_compact(struct store *store);
