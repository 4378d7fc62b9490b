/* A window's states on its way to the disk: queued, encoded, stored. The encoder never touches the
 * disk, so that however long that hangs, windows wait in their small form. */
#include "base/io.h"
#include "base/log.h"
#include "format/encode.h"
#include "store/catalog.h"

/* The entries of one window. */
struct parts {
    struct entry *items[PART_COUNT];
    size_t count;
};

struct encoding {
    struct work work;
    struct store *store;
    struct parts parts;
};

static uint64_t waiting_bytes_of(const struct entry *entry) {
    return entry->encoded.size + sizeof(*entry) + DISK_PATH_MAX;
}

/* With the lock held: the oldest window that waits for the disk and is not being written. */
static struct parts oldest_waiting(const struct store *store) {
    struct parts parts = {0};
    VECTOR_FOREACH(item, &store->entries) {
        struct entry *entry = *item;
        if (entry->state != ENTRY_ENCODED || entry->summary.position_ns == store->writing_ns)
            continue;
        if (parts.count && entry->summary.position_ns != parts.items[0]->summary.position_ns)
            break;
        parts.items[parts.count++] = entry;
    }
    return parts;
}

/* With the lock held. The newest windows are the ones that an operator will ask for. */
static void drop_oldest(struct store *store) {
    while (store->waiting_bytes > store->options.memory_bytes) {
        struct parts parts = oldest_waiting(store);
        if (!parts.count || parts.items[0]->summary.position_ns == store->encoded_ns)
            return;
        for (size_t i = 0; i < parts.count; i++) {
            store->waiting_bytes -= waiting_bytes_of(parts.items[i]);
            catalog_forget(store, parts.items[i]);
        }
        store->counts.windows_dropped++;
    }
}

/* Encoding */

static int encode_part(struct store *store, const struct entry *entry, struct buffer *ret) {
    AUTO_WRITER writer = {.fd = -1,
                          .zstd = store->encoder_zstd,
                          .summary = {.position_ns = entry->summary.position_ns, .has_text = true}};
    int error = encode_window(&writer, entry->window, entry->summary.parts);
    size_t size = writer.output.size;
    if (!error)
        *ret = (struct buffer){xmemdup(writer.output.bytes, size), size, size};
    return error;
}

static void encode_run(struct work *work) {
    AUTO_FREE struct encoding *encoding = (struct encoding *)work;
    struct store *store = encoding->store;
    const struct parts *parts = &encoding->parts;
    AUTO(profile) *window = parts->items[0]->window;
    struct buffer encoded[PART_COUNT] = {0};
    int error = 0;
    for (size_t i = 0; i < parts->count; i++)
        error = encode_part(store, parts->items[i], &encoded[i]) ?: error;
    if (error < 0)
        log_errno(error, "cannot encode a window");

    STORE_LOCKED(store);
    if (!store->waiting_bytes)
        store->progress_ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < parts->count; i++) {
        struct entry *entry = parts->items[i];
        if (!encoded[i].size) {
            catalog_forget(store, entry);
            continue;
        }
        buffer_clear(&entry->encoded);
        entry->encoded = encoded[i];
        entry->state = ENTRY_ENCODED;
        entry->window = NULL;
        store->waiting_bytes += waiting_bytes_of(entry);
        store->encoded_ns = entry->summary.position_ns;
    }
    store->queued_bytes -= profile_bytes(window);
    store->counts.windows_dropped += error < 0;
    /* While writes fail, the worker drops windows itself after each try, when it can also drop the
     * one that it tried.
     */
    if (!store->counts.write_error || store_stalled_ns(store))
        drop_oldest(store);
    store->asked++;
    pthread_cond_signal(&store->work_added);
}

void store_add_window(struct store *store, struct profile *window) {
    AUTO(profile) *owned = window;
    struct window stored = window_to_store(window);
    struct summary summary = {.start_ns = stored.start_ns,
                              .end_ns = stored.end_ns,
                              .run_id = stored.run_id,
                              .first_sequence = stored.sequence,
                              .last_sequence = stored.sequence,
                              .recorded_ns = stored.end_ns - stored.start_ns,
                              .has_times = stored.has_times};
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    STORE_LOCKED(store);
    /* A window that a step of the clock has stretched must not age the others. */
    int64_t length_max_ns = MAX(now_ns - store->last_added_ns, NS_PER_MINUTE);
    store->last_added_ns = now_ns;
    summary.position_ns =
        store->newest.position_ns + MAX(MIN(summary.recorded_ns, length_max_ns), 1);
    store->newest = summary;

    /* The encoder falls behind only for want of CPU. */
    if (store->queued_bytes > store->options.memory_bytes) {
        store->counts.windows_dropped++;
        return;
    }
    struct parts parts = {0};
    for (summary.parts = 1; summary.parts < PARTS_ALL; summary.parts <<= 1)
        if (stored.recorded_parts & summary.parts) {
            parts.items[parts.count] = catalog_add(store, &summary, NULL, ENTRY_QUEUED);
            parts.items[parts.count++]->window = window;
        }
    if (!parts.count)
        return;
    store->queued_bytes += profile_bytes(MOVE(owned));
    struct encoding *encoding = NEW(struct encoding);
    *encoding = (struct encoding){{.run = encode_run}, store, parts};
    worker_add(store->encoder, &encoding->work);
}

/* Writing */

static int write_part(struct store *store, struct entry *entry) {
    AUTO_NEW_FILE file = {0};
    int error = new_file_create(&store->disk, &entry->summary, &file)
                    ?: io_write_all(file.fd, entry->encoded.bytes, entry->encoded.size)
                           ?: new_file_publish(&file);
    if (error < 0)
        return error;
    STORE_LOCKED(store);
    store->progress_ns = clock_ns(CLOCK_MONOTONIC);
    store->waiting_bytes -= waiting_bytes_of(entry);
    entry->state = ENTRY_STORED;
    entry->bytes = disk_bytes(entry->encoded.size);
    buffer_clear(&entry->encoded);
    return 0;
}

static int write_parts(struct store *store, const struct parts *parts) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < parts->count; i++)
        bytes += disk_bytes(parts->items[i]->encoded.size);
    if (!store->compacting)
        catalog_expire(store, bytes);
    for (size_t i = 0; i < parts->count; i++) {
        int error = write_part(store, parts->items[i]);
        if (error < 0)
            return error;
    }
    STORE_LOCKED(store);
    store->counts.windows_written++;
    return 0;
}

static struct parts take_next(struct store *store) {
    STORE_LOCKED(store);
    struct parts parts = oldest_waiting(store);
    store->writing_ns = parts.count ? parts.items[0]->summary.position_ns : 0;
    return parts;
}

static void note_result(struct store *store, int error) {
    if (error && !store->counts.write_error)
        log_errno(error, "cannot write to %s; windows wait in memory", store->directory);
    if (!error && store->counts.write_error)
        log_info("writing to %s again", store->directory);
    STORE_LOCKED(store);
    store->writing_ns = 0;
    store->progress_ns = clock_ns(CLOCK_MONOTONIC);
    store->counts.write_error = error;
    store->counts.write_errors += error < 0;
    if (error < 0)
        drop_oldest(store);
}

int store_write_windows(struct store *store) {
    int error = store->compacting ? 0 : store_repair(store);
    for (struct parts parts; !error && (parts = take_next(store)).count;)
        error = write_parts(store, &parts);
    note_result(store, error);
    return error;
}
