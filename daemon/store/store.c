#include "base/backoff.h"
#include "base/log.h"
#include "format/encode.h"
#include "profile/merge.h"
#include "store/catalog.h"

#include <errno.h>
#include <grp.h>

#define RETRY_SECONDS 1
#define COMPACTION_SKIPS_MAX 64
/* A busy disk can take seconds over one file. */
#define STALLED_NS (10 * NS_PER_S)

struct store_options store_default_options(unsigned cpus) {
    const struct group *group = getgrnam("lookback");
    return (struct store_options){
        .retain_ns = 7 * NS_PER_DAY,
        .recent_ns = NS_PER_DAY,
        .max_bytes = MAX(64 * MIB * cpus, GIB),
        .memory_bytes = MIN(6 * MIB + MIB * cpus, 128 * MIB),
        .steps = {{.length_ns = 5 * NS_PER_MINUTE},
                  {.length_ns = NS_PER_HOUR,
                   .after_ns = AFTER_AUTO,
                   .resolution_ns = NS_PER_MINUTE}},
        .group = group ? group->gr_gid : (gid_t)-1,
    };
}

static bool is_stopping(struct store *store) {
    STORE_LOCKED(store);
    return store->stopping;
}

/* After a failure, such as a disk with room for a window and no more, compaction backs off: it
 * skips 1, 3, 7 and so on windows. */
static void compact_all(struct store *store) {
    if (store->compaction_skips && store->compaction_skips--)
        return;
    int result = 1;
    while (result > 0 && !is_stopping(store))
        result = store_compact(store);
    if (result >= 0 || result == -ECANCELED) {
        store->compaction_failures = 0;
        return;
    }
    if (!store->compaction_failures)
        log_errno(result, "cannot compact %s", store->directory);
    store->compaction_skips =
        backoff_delay(2, COMPACTION_SKIPS_MAX + 1, store->compaction_failures++) - 1;
    STORE_LOCKED(store);
    store->counts.write_errors++;
}

/* Returns the round of work that is asked for. */
static uint64_t await_work(struct store *store, uint64_t done) {
    struct timespec retry;
    clock_gettime(CLOCK_MONOTONIC, &retry);
    retry.tv_sec += RETRY_SECONDS;
    STORE_LOCKED(store);
    store->done = done;
    pthread_cond_broadcast(&store->work_done);
    while (store->asked == done && !store->stopping) {
        if (!store->counts.write_error)
            pthread_cond_wait(&store->work_added, &store->lock);
        else if (pthread_cond_clockwait(&store->work_added, &store->lock, CLOCK_MONOTONIC, &retry))
            break;
    }
    return store->asked;
}

static void *work(void *context) {
    struct store *store = context;
    for (uint64_t round = 0;;) {
        round = await_work(store, round);
        bool last = is_stopping(store);
        if (store_write_windows(store) == 0) {
            compact_all(store);
            catalog_expire(store, 0);
        }
        if (last)
            return NULL;
    }
}

int store_open(const char *directory, const struct store_options *options, struct store **ret) {
    AUTO(store) *store = NEW(struct store);
    *store = (struct store){
        .directory = xstrdup(directory),
        .options = *options,
        .disk.fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_added = PTHREAD_COND_INITIALIZER,
        .work_done = PTHREAD_COND_INITIALIZER,
        .last_added_ns = clock_ns(CLOCK_MONOTONIC),
        .encoder_zstd = ZSTD_createCCtx(),
        .zstd = ZSTD_createCCtx(),
    };
    int error = disk_open(directory, options->group, &store->disk);
    if (error == -EBUSY)
        return log_refusal(
            error, "%s is in use by another lookbackd (stop it, or choose another --state-dir)",
            directory);
    if (error < 0)
        return log_errno(error, "cannot open the state directory %s", directory);
    /* A disk that is full or read-only may recover, and until then windows wait in memory. */
    error = disk_make_folders(&store->disk);
    if (error < 0 && error != -EROFS && error != -ENOSPC && error != -EDQUOT)
        return log_errno(error, "cannot write to the state directory %s", directory);
    if (error < 0)
        log_errno(error, "cannot write to %s; windows wait in memory", directory);
    store->counts.write_error = error;
    if ((error = catalog_load(store)) < 0)
        return log_errno(error, "cannot read the state directory %s", directory);
    error = worker_new("lookback-encode", &store->encoder)
                ?: thread_start(&store->worker, "lookback-store", work, store);
    if (error < 0)
        return log_errno(error, "cannot start a thread");
    store->worker_started = true;
    *ret = MOVE(store);
    return 0;
}

void store_free(struct store *store) {
    if (!store)
        return;
    worker_free(store->encoder);
    if (store->worker_started) {
        pthread_mutex_lock(&store->lock);
        store->stopping = true;
        pthread_cond_signal(&store->work_added);
        pthread_mutex_unlock(&store->lock);
        pthread_join(store->worker, NULL);
        size_t lost = store_status(store).windows_queued;
        if (lost)
            log_error("%zu windows could not be written to %s", lost, store->directory);
    }
    VECTOR_FOREACH(entry, &store->entries)
        entry_free(*entry);
    VECTOR_FREE(&store->entries);
    disk_close(&store->disk);
    ZSTD_freeCCtx(store->encoder_zstd);
    ZSTD_freeCCtx(store->zstd);
    free(store->directory);
    free(store);
}

int store_flush(struct store *store) {
    worker_wait(store->encoder, WORKER_NO_TIMEOUT);
    STORE_LOCKED(store);
    uint64_t round = ++store->asked;
    pthread_cond_signal(&store->work_added);
    while (store->done < round)
        pthread_cond_wait(&store->work_done, &store->lock);
    return store->counts.write_error;
}

/* The end of the newest file that lacks times, or else the store's start. */
static int64_t times_start_ns(const struct store *store, int64_t start_ns) {
    const struct summary *untimed = NULL;
    VECTOR_FOREACH(item, &store->entries) {
        const struct entry *entry = *item;
        if (!entry->error && (entry_is_coarse(entry) || !entry->summary.has_times) &&
            (!untimed || entry->summary.position_ns > untimed->position_ns))
            untimed = &entry->summary;
    }
    if (!untimed)
        return start_ns;
    return untimed->position_ns < store->newest.position_ns ? untimed->end_ns : 0;
}

int64_t store_stalled_ns(const struct store *store) {
    int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - store->progress_ns;
    return store->waiting_bytes && waited_ns >= STALLED_NS ? waited_ns : 0;
}

struct store_status store_status(struct store *store) {
    STORE_LOCKED(store);
    struct store_status status = store->counts;
    status.stalled_ns = store_stalled_ns(store);
    int64_t last_queued = -1;
    VECTOR_FOREACH(item, &store->entries) {
        const struct entry *entry = *item;
        const struct summary *summary = &entry->summary;
        status.bytes += entry->bytes;
        status.files += entry->state == ENTRY_STORED;
        if (entry->state != ENTRY_STORED && summary->position_ns != last_queued) {
            last_queued = summary->position_ns;
            status.windows_queued++;
        }
        if (entry->error) {
            status.bad_files++;
            snprintf(status.last_bad_file, sizeof(status.last_bad_file), "%s", entry->path);
            continue;
        }
        status.start_ns =
            status.end_ns ? MIN(status.start_ns, summary->start_ns) : summary->start_ns;
        status.end_ns = MAX(status.end_ns, summary->end_ns);
    }
    status.times_start_ns = times_start_ns(store, status.start_ns);
    status.reach_ns = store_reach_ns(store);
    return status;
}

/* What open_entry() returns for a file, which is opened once the lock has been released. */
#define ON_DISK (-EREMOTE)

/* Returns a descriptor or -errno. */
static int open_entry(struct entry *entry) {
    if (entry->error)
        return entry->error;
    if (entry->state == ENTRY_STORED)
        return ON_DISK;
    if (!entry->encoded.size) {
        int error = encode_without_text(entry->window, entry->summary.parts, &entry->encoded);
        if (error < 0)
            return error;
    }
    return encode_memfd(&entry->encoded);
}

static size_t first_after(const entry_list *entries, uint64_t serial) {
    return FIRST_WHERE(i, entries->count, entries->items[i]->serial > serial);
}

/* An answer widens to the spans of a coarse file, and another part may still have their windows in
 * several files. */
static bool iterator_wants(const struct store *store, const struct store_iterator *iterator,
                           const struct summary *summary) {
    int64_t span_ns = MIN(store->options.steps[1].resolution_ns, NS_PER_DAY);
    int64_t margin_ns = store_may_coarsen(store, summary) ? 2 * span_ns : 0;
    return time_overlaps(summary->start_ns - margin_ns, summary->end_ns + margin_ns,
                         iterator->since_ns, iterator->until_ns);
}

/* What replaces a file has a higher serial than any before it, so an iterator has yet to reach it.
 */
static bool iterator_step(struct store *store, struct store_iterator *iterator,
                          char name[STORE_NAME_MAX], int *ret_fd) {
    STORE_LOCKED(store);
    for (size_t i = first_after(&store->entries, iterator->position); i < store->entries.count;
         i++) {
        struct entry *entry = store->entries.items[i];
        const struct summary *summary = &entry->summary;
        iterator->position = entry->serial;
        if (!(summary->parts & iterator->parts) ||
            !(entry->unknown || iterator_wants(store, iterator, summary)))
            continue;
        *ret_fd = open_entry(entry);
        snprintf(name, STORE_NAME_MAX, "%s", entry->path);
        return true;
    }
    return false;
}

int store_iterator_next(struct store *store, struct store_iterator *iterator,
                        char name[STORE_NAME_MAX], int *ret_fd) {
    while (iterator_step(store, iterator, name, ret_fd)) {
        if (*ret_fd == ON_DISK)
            *ret_fd = iterator->avoids_disk ? -ETIMEDOUT : disk_open_file(store->disk.fd, name);
        if (*ret_fd != -ENOENT)
            return 1;
    }
    return 0;
}
