/* The store's internals: its catalog, which lists its files and the windows not yet written, and
 * the steps of its worker thread.
 *
 * The loop's thread appends entries, and it and iterators read them. The encoder alone changes a
 * queued one, and the worker a stored one or those that it is writing; each needs the lock to
 * change such an entry or to walk the list, but not to read it. No thread holds the lock while it
 * waits for the disk. */
#pragma once

#include "base/worker.h"
#include "format/disk.h"
#include "format/file.h"
#include "store/store.h"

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
    struct buffer encoded;  /* while queued, what an iterator made of it, if anything */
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
    struct summary newest; /* of the last window that was added or found */
    int64_t last_added_ns; /* on CLOCK_MONOTONIC */
    size_t queued_bytes;   /* of windows that wait for the encoder */
    size_t waiting_bytes;  /* of those that wait for the disk */
    int64_t encoded_ns;    /* the position of the newest of those */
    int64_t writing_ns;    /* that of the one that is being written, or 0 */
    int64_t progress_ns;   /* when the disk last answered, or the first of them began to wait */
    struct store_status counts;
    uint64_t asked, done; /* rounds of work */
    bool stopping;

    struct worker *encoder;
    ZSTD_CCtx *encoder_zstd;

    /* The worker's own. */
    pthread_t worker;
    bool worker_started;
    ZSTD_CCtx *zstd;
    bool compacting;              /* so nothing may expire: it could be an input */
    unsigned compaction_failures; /* in a row */
    unsigned compaction_skips;    /* windows until the next try */
};

static inline void store_unlock(struct store **store) {
    pthread_mutex_unlock(&(*store)->lock);
}

/* Hold the lock to the end of the scope. */
#define STORE_LOCKED(store_) \
    CLEANUP(store_unlock)    \
    UNUSED struct store *locked_ = (pthread_mutex_lock(&(store_)->lock), store_)

static inline uint64_t disk_bytes(uint64_t file_size) {
    return roundup(file_size, 4096);
}

static inline unsigned entry_part(const struct entry *entry) {
    return __builtin_ctz(entry->summary.parts);
}

/* Whether its windows are summed already. Release 1.0 did that at STEP_HOUR. */
static inline bool entry_is_coarse(const struct entry *entry) {
    return entry->summary.step >= (entry->summary.has_times ? STEP_COARSE : STEP_HOUR);
}

/* Whether coarsening is still to make it smaller. Sparse parts keep their times for good. */
static inline bool entry_has_detail(const struct entry *entry) {
    return !entry_is_coarse(entry) && !entry->error && !(entry->summary.parts & PARTS_SPARSE);
}

/* With the lock held: append an entry. Its path is the summary's unless one is given. */
struct entry *catalog_add(struct store *store, const struct summary *summary, const char *path,
                          enum entry_state state);
void entry_free(struct entry *entry);
/* With the lock held: remove an entry, but not its file. */
void catalog_forget(struct store *store, struct entry *entry);
/* With the lock held: as in struct store_status. */
int64_t store_stalled_ns(const struct store *store);

/* With the lock held: as in struct store_status. */
int64_t store_reach_ns(const struct store *store);
/* With the lock held: whether a file's windows may be in coarse spans of some part, now or soon. */
bool store_may_coarsen(const struct store *store, const struct summary *summary);

/* The rest are for the worker, without the lock. */

/* The entries in a state, oldest first. The caller frees the list's items. */
entry_list catalog_list(struct store *store, enum entry_state state);

/* Remove a stored entry and its file. If that cannot be removed, both stay. */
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

/* Whether detail must give way even once it is `saving` bytes smaller, if compactions need `room`
 * bytes to work in. `files` are the stored entries, oldest first. */
bool store_needs_room(const struct store *store, const entry_list *files, uint64_t room,
                      uint64_t saving);

/* Follow the directory's path to a new directory, and forget the files that have been deleted.
 * Returns the error that keeps windows from the disk, or 0. */
int store_repair(struct store *store);

/* Write the windows that wait. Returns the error that keeps them from the disk, or 0. */
int store_write_windows(struct store *store);

/* Do the next compaction that is due. Returns 1 if there may be another, 0 or -errno. */
int store_compact(struct store *store);
