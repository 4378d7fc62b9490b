/* The way of a window to the disk: queued, encoded, stored. */
#include "base/io.h"
#include "base/log.h"
#include "store/catalog.h"
#include "store/encode.h"

void store_add_window(struct store *store, struct profile *window) {
    AUTO(profile) *owned = window;
    struct window stored = window_to_store(window);
    struct summary summary = {.start_ns = stored.start_ns,
                              .end_ns = stored.end_ns,
                              .run_id = stored.run_id,
                              .first_sequence = stored.sequence,
                              .last_sequence = stored.sequence,
                              .recorded_ns = stored.end_ns - stored.start_ns};
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    STORE_LOCKED(store);
    /* A window that a step of the clock has stretched must not age the others. */
    int64_t length_max_ns = MAX(now_ns - store->last_added_ns, NS_PER_MINUTE);
    store->last_added_ns = now_ns;
    summary.position_ns = store->position_ns += MAX(MIN(summary.recorded_ns, length_max_ns), 1);

    /* The worker empties the queue even if the disk is full; it stops only if the disk hangs. */
    if (store->queued_bytes > store->options.memory_bytes) {
        store->counts.windows_dropped++;
        return;
    }
    store->queued_bytes += profile_bytes(window);
    for (summary.parts = 1; summary.parts < PARTS_ALL; summary.parts <<= 1)
        if (stored.recorded_parts & summary.parts)
            catalog_add(store, &summary, NULL, ENTRY_QUEUED)->window = window;
    owned = NULL;
    store->asked++;
    pthread_cond_signal(&store->work_added);
}

/* How many entries from `first` on are parts of its window. */
static size_t window_length(const entry_list *list, size_t first) {
    size_t end = first + 1;
    while (end < list->count &&
           list->items[end]->summary.position_ns == list->items[first]->summary.position_ns)
        end++;
    return end - first;
}

static void encode_parts(struct store *store, struct entry **parts, size_t count) {
    AUTO(profile) *window = parts[0]->window;
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = parts[i];
        AUTO_WRITER writer = {
            .fd = -1,
            .zstd = store->zstd,
            .summary = {.position_ns = entry->summary.position_ns, .has_text = true}};
        error = encode_window(&writer, window, entry->summary.parts) ?: error;
        if (writer.error) {
            catalog_remove(store, entry);
            continue;
        }
        size_t size = writer.output.size;
        struct buffer encoded = {xmemdup(writer.output.bytes, size), size, size};
        STORE_LOCKED(store);
        buffer_clear(&entry->encoded);
        entry->encoded = encoded;
        entry->state = ENTRY_ENCODED;
        entry->window = NULL;
    }
    if (error < 0)
        log_errno(error, "cannot encode a window");
    STORE_LOCKED(store);
    store->queued_bytes -= profile_bytes(window);
    store->counts.windows_dropped += error < 0;
}

static int write_part(struct store *store, struct entry *entry) {
    AUTO_NEW_FILE file = {0};
    int error = new_file_create(&store->disk, &entry->summary, &file)
                    ?: io_write_all(file.fd, entry->encoded.bytes, entry->encoded.size)
                           ?: new_file_publish(&file);
    if (error < 0)
        return error;
    STORE_LOCKED(store);
    entry->state = ENTRY_STORED;
    entry->bytes = disk_bytes(entry->encoded.size);
    buffer_clear(&entry->encoded);
    return 0;
}

static int write_parts(struct store *store, struct entry **parts, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += disk_bytes(parts[i]->encoded.size);
    if (!store->compacting)
        catalog_expire(store, bytes);
    for (size_t i = 0; i < count; i++) {
        int error = write_part(store, parts[i]);
        if (error < 0)
            return error;
    }
    STORE_LOCKED(store);
    store->counts.windows_written++;
    return 0;
}

/* The newest windows are the ones that an operator will ask for. */
static void drop_oldest(struct store *store) {
    AUTO_VECTOR entry_list waiting = catalog_list(store, ENTRY_ENCODED);
    uint64_t bytes = 0;
    VECTOR_FOREACH(entry, &waiting)
        bytes += (*entry)->encoded.size + sizeof(**entry) + DISK_PATH_MAX;
    for (size_t first = 0, length; bytes > store->options.memory_bytes; first += length) {
        length = window_length(&waiting, first);
        if (first + length == waiting.count)
            break;
        for (size_t i = first; i < first + length; i++) {
            bytes -= waiting.items[i]->encoded.size + sizeof(struct entry) + DISK_PATH_MAX;
            catalog_remove(store, waiting.items[i]);
        }
        STORE_LOCKED(store);
        store->counts.windows_dropped++;
    }
}

static void note_result(struct store *store, int error) {
    if (error && !store->counts.write_error)
        log_errno(error, "cannot write to %s; windows wait in memory", store->directory);
    if (!error && store->counts.write_error)
        log_info("writing to %s again", store->directory);
    STORE_LOCKED(store);
    store->counts.write_error = error;
    store->counts.write_errors += error < 0;
}

int store_write_windows(struct store *store) {
    AUTO_VECTOR entry_list queued = catalog_list(store, ENTRY_QUEUED);
    for (size_t first = 0, length; first < queued.count; first += length) {
        length = window_length(&queued, first);
        encode_parts(store, &queued.items[first], length);
    }
    AUTO_VECTOR entry_list waiting = catalog_list(store, ENTRY_ENCODED);
    int error = 0;
    for (size_t first = 0, length; first < waiting.count && !error; first += length) {
        length = window_length(&waiting, first);
        error = write_parts(store, &waiting.items[first], length);
    }
    if (error < 0)
        drop_oldest(store);
    note_result(store, error);
    return error;
}
