/* Recovering from what others do to the state directory: deleting files, folders or all of it. */
#include "base/log.h"
#include "store/catalog.h"

#include <errno.h>
#include <fcntl.h>

static bool is_missing(const struct store *store, const struct entry *file) {
    return faccessat(store->disk.fd, file->path, F_OK, 0) < 0 && errno == ENOENT;
}

/* A cheap test for deletions: emptying a folder, or deleting its old files, removes one of these.
 */
static bool lacks_oldest_or_newest(const struct store *store, const entry_list *files) {
    const struct entry *oldest[PART_COUNT] = {0}, *newest[PART_COUNT] = {0};
    VECTOR_FOREACH(file, files) {
        unsigned part = entry_part(*file);
        oldest[part] = oldest[part] ?: *file;
        newest[part] = *file;
    }
    for (unsigned part = 0; part < PART_COUNT; part++)
        if (oldest[part] && (is_missing(store, oldest[part]) || is_missing(store, newest[part])))
            return true;
    return false;
}

static void forget_missing_files(struct store *store) {
    AUTO_VECTOR entry_list files = catalog_list(store, ENTRY_STORED);
    if (!lacks_oldest_or_newest(store, &files))
        return;
    size_t count = 0;
    VECTOR_FOREACH(file, &files) {
        if (!is_missing(store, *file))
            continue;
        STORE_LOCKED(store);
        catalog_forget(store, *file);
        count++;
    }
    log_warning("%zu files of %s have been deleted", count, store->directory);
}

static void note_replaced(struct store *store) {
    STORE_LOCKED(store);
    store->counts.directory_was_lost = true;
}

int store_repair(struct store *store) {
    int error = 0;
    bool is_lost = !disk_is_at(&store->disk, store->directory);
    if (is_lost) {
        note_replaced(store);
        error = disk_reopen(&store->disk, store->directory);
    }
    if (is_lost && !error)
        log_warning("%s was deleted or replaced; recording goes on there", store->directory);
    if (!error && (is_lost || store->counts.write_error))
        error = disk_make_folders(&store->disk);
    forget_missing_files(store);
    return error;
}
