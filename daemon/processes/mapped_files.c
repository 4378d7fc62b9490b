#include "processes/mapped_files.h"

#include "base/backoff.h"
#include "base/event.h"
#include "base/log.h"
#include "base/table.h"
#include "base/units.h"
#include "capture/table_memory.h"
#include "processes/table_space.h"

/* How soon the kernel announces a file again that has no table. */
#define RETRY_EVICTED_NS (2 * NS_PER_S)
#define RETRY_UNREACHABLE_NS (100 * NS_PER_MS)
#define RETRY_UNREACHABLE_MAX_NS (2048 * RETRY_UNREACHABLE_NS)
/* An indexer that was killed or abandoned has cost far more than a failure to open. */
#define DOUBLINGS_PER_KILL 2

/* Memory is kept ready past the last table, so that a small one need not wait for it. */
#define SPARE_WORDS (MIB / 2 / sizeof(uint32_t))

/* Nothing waits for a file that has been pending this long. */
#define OVERDUE_NS (10 * NS_PER_S)

/* Windows without a use after which a file is forgotten, and the same when the map is filling. */
#define IDLE_WINDOWS 360
#define IDLE_WINDOWS_IF_MANY 2
#define MANY_FILES 512

struct mapped_file {
    struct table_place table; /* first, so that a pointer to it can be cast */
    bool is_written;          /* its table is in that place, and does not wait for memory */
    bool was_evicted;         /* and has not been loaded since */
    struct expiry expiry;
    struct image *image;
    uint32_t id;
    uint32_t former_id; /* if it came back after it was retired */
    uint32_t build;     /* of the runtime that it holds, or 0 */
    unsigned failures;
};

struct mapped_files {
    struct mapped_files_options options;
    struct images *images;
    struct table by_key, by_id;
    struct table pending; /* key → when it was announced */
    struct table_space space;
    struct table_memory *memory;
    sd_event_source *memory_changed;
    uint64_t evicted, too_large;
};

static void tell_kernel(struct mapped_files *files, const struct mapped_file *file,
                        struct file_entry entry) {
    entry.id = file->id;
    capture_set_file(files->options.capture, image_key(file->image), &entry);
}

static void tell_kernel_no_table(struct mapped_files *files, const struct mapped_file *file,
                                 int64_t retry_ns) {
    uint64_t announce_at = retry_ns ? (uint64_t)(clock_ns(CLOCK_MONOTONIC) + retry_ns) : NEVER;
    tell_kernel(files, file,
                (struct file_entry){.state = FILE_NO_TABLE, .announce_at = announce_at});
}

/* Tables */

static bool file_awaits_memory(const struct mapped_file *file) {
    return file->table.words && !file->is_written;
}

static void release_table(struct mapped_files *files, struct mapped_file *file) {
    if (file_awaits_memory(file))
        table_remove(&files->pending, image_key(file->image));
    table_space_release(&files->space, &file->table);
    file->is_written = false;
}

static void do_without_table(struct mapped_files *files, struct mapped_file *file) {
    table_remove(&files->pending, image_key(file->image));
    release_table(files, file);
    tell_kernel_no_table(files, file, RETRY_EVICTED_NS);
}

static void evict_table(struct mapped_files *files, struct mapped_file *file) {
    files->evicted += !file->was_evicted;
    file->was_evicted = true;
    do_without_table(files, file);
}

/* For a table that has a place. If that has no memory yet, this is done again when it has. */
static void write_table(struct mapped_files *files, struct mapped_file *file) {
    const struct table_place *table = &file->table;
    table_memory_want(files->memory, table->first_word, table->words);
    if (!table_memory_has(files->memory, table->first_word, table->words))
        return;
    if (!file->is_written) {
        const uint32_t *words = image_unwind_table(file->image);
        if (!words ||
            table_memory_write(files->memory, table->first_word, words, table->words) < 0) {
            do_without_table(files, file);
            return;
        }
    }
    file->is_written = true;
    file->was_evicted = false;
    table_remove(&files->pending, image_key(file->image));
    tell_kernel(files, file,
                (struct file_entry){.announce_at = NEVER,
                                    .state = FILE_LOADED,
                                    .table_word = table->first_word,
                                    .build = file->build,
                                    .layout = image_unwind_layout(file->image)});
}

static void adjust_memory(struct mapped_files *files) {
    const table_list *tables = &files->space.tables;
    const struct table_place *last = tables->count ? tables->items[tables->count - 1] : NULL;
    table_memory_want(files->memory, last ? last->first_word + last->words : 0, SPARE_WORDS);
    table_memory_apply(files->memory);
}

static void place_table(struct mapped_files *files, struct mapped_file *file) {
    struct unwind_layout layout = image_unwind_layout(file->image);
    uint64_t words = unwind_table_words(&layout);
    AUTO_VECTOR table_list evicted = {0};
    AUTO_VECTOR table_list moved = {0};
    if (words > files->space.capacity_words) {
        log_warning("the unwind table of %s is larger than unwind-size", image_path(file->image));
        files->too_large++;
        tell_kernel_no_table(files, file, 0);
    } else if (!table_space_place(&files->space, &file->table, words, &evicted, &moved)) {
        evict_table(files, file);
    }
    VECTOR_FOREACH(table, &evicted)
        evict_table(files, (struct mapped_file *)*table);
    /* A table that moves down overwrites only the old places of those already moved, so each is
     * unavailable only while it is copied. */
    VECTOR_FOREACH(table, &moved) {
        struct mapped_file *other = (struct mapped_file *)*table;
        other->is_written = false;
        tell_kernel(files, other, (struct file_entry){.state = FILE_PENDING, .announce_at = NEVER});
        write_table(files, other);
    }
}

static void load_table(struct mapped_files *files, struct mapped_file *file) {
    if (!file->table.words)
        place_table(files, file);
    if (file->table.words)
        write_table(files, file);
    adjust_memory(files);
}

static void on_memory_changed(void *context, int error) {
    struct mapped_files *files = context;
    if (error)
        log_line(LOG_DEBUG, error, "cannot add memory for unwind tables");
    AUTO_VECTOR table_list waiting = {0};
    VECTOR_FOREACH(table, &files->space.tables)
        if (file_awaits_memory((struct mapped_file *)*table))
            VECTOR_PUSH(&waiting, *table);
    VECTOR_FOREACH(table, &waiting)
        (error ? do_without_table : write_table)(files, (struct mapped_file *)*table);
    if (waiting.count)
        files->options.settled(files->options.context);
}

/* Files */

static int64_t retry_delay_ns(const struct mapped_file *file) {
    unsigned doublings = file->failures + DOUBLINGS_PER_KILL * image_indexer_kills(file->image);
    return backoff_delay(RETRY_UNREACHABLE_NS, RETRY_UNREACHABLE_MAX_NS, doublings);
}

static void publish(struct mapped_files *files, struct mapped_file *file) {
    switch (image_state(file->image)) {
    case IMAGE_PENDING:
        break;
    case IMAGE_READY:
        file->build = files->options.update_build(files->options.context, file->build, file->image);
        load_table(files, file);
        break;
    case IMAGE_UNREACHABLE:
        tell_kernel_no_table(files, file, retry_delay_ns(file));
        file->failures++;
        break;
    case IMAGE_NOT_ELF:
        tell_kernel(files, file, (struct file_entry){.state = FILE_JIT, .announce_at = NEVER});
        break;
    case IMAGE_UNREADABLE:
        tell_kernel_no_table(files, file, 0);
        break;
    }
}

static void on_image_settled(void *context, struct image *image) {
    struct mapped_files *files = context;
    struct mapped_file *file = table_pointer(&files->by_key, image_key(image));
    publish(files, file);
    if (!file_awaits_memory(file))
        table_remove(&files->pending, image_key(image));
    files->options.settled(files->options.context);
}

void mapped_files_announce(struct mapped_files *files, const struct file_event *event,
                           const char *path) {
    bool vdso = event->key == FILE_KEY_VDSO;
    struct image_mapping mapping = {
        .key = event->key,
        .device = event->device,
        .vdso = vdso,
        .prefetch = event->prefetch,
        .tid = (pid_t)event->tid,
        .pid = (pid_t)event->pid,
        .parent_pid = (pid_t)event->parent_pid,
        .start = event->start,
        .end = event->end,
        .path = vdso ? "[vdso]" : path,
    };
    struct mapped_file *file = table_pointer(&files->by_key, event->key);
    if (!file)
        file = table_insert(&files->by_key, event->key)->pointer = NEW(struct mapped_file);
    if (file->id != event->id) {
        table_remove(&files->by_id, file->former_id);
        file->former_id = file->id;
        file->id = event->id;
        table_insert(&files->by_id, file->id)->pointer = file;
    }
    expiry_touch(&file->expiry, files->options.clock);
    file->table.uses += !event->prefetch;
    file->image = images_add(files->images, &mapping);
    publish(files, file);

    /* No window waits for a prefetched file, or for one that has failed to open twice. */
    bool pending = image_state(file->image) == IMAGE_PENDING || file_awaits_memory(file);
    if (pending && !event->prefetch && file->failures < 2 &&
        !table_find(&files->pending, event->key))
        table_insert(&files->pending, event->key)->number = clock_ns(CLOCK_MONOTONIC);
}

void mapped_files_note_walks(struct mapped_files *files, const uint64_t *frames, size_t depth,
                             uint64_t walks) {
    uint32_t last_id = 0;
    for (const uint64_t *frame = frames; frame < frames + depth; frame++) {
        if (frame_tag(*frame) != TAG_NATIVE || frame_file_id(*frame) == last_id)
            continue;
        last_id = frame_file_id(*frame);
        struct mapped_file *file = table_pointer(&files->by_id, last_id);
        if (file)
            file->table.uses += walks;
    }
}

struct image *mapped_files_image(struct mapped_files *files, uint32_t id) {
    struct mapped_file *file = table_pointer(&files->by_id, id);
    if (!file)
        return NULL;
    expiry_touch(&file->expiry, files->options.clock);
    return file->image;
}

uint32_t mapped_files_build(const struct mapped_files *files, uint32_t id) {
    const struct mapped_file *file = table_pointer(&files->by_id, id);
    return file ? file->build : 0;
}

bool mapped_files_pending_since(const struct mapped_files *files, int64_t time_ns) {
    int64_t overdue_ns = clock_ns(CLOCK_MONOTONIC) - OVERDUE_NS;
    TABLE_FOREACH(entry, &files->pending) {
        if ((int64_t)entry->number <= time_ns && (int64_t)entry->number > overdue_ns)
            return true;
    }
    return false;
}

static bool keep_file(struct table_entry *entry, void *context) {
    struct mapped_files *files = context;
    struct mapped_file *file = entry->pointer;
    uint64_t idle = files->by_key.count > MANY_FILES ? IDLE_WINDOWS_IF_MANY : IDLE_WINDOWS;
    enum expiry_step step = expiry_advance(&file->expiry, files->options.clock, idle);
    if (step == EXPIRY_RETIRE) {
        capture_remove_file(files->options.capture, entry->key);
        release_table(files, file);
    }
    if (step != EXPIRY_FREE)
        return true;
    release_table(files, file);
    table_remove(&files->by_id, file->id);
    table_remove(&files->by_id, file->former_id);
    table_remove(&files->pending, entry->key);
    files->options.update_build(files->options.context, file->build, NULL);
    images_forget(files->images, file->image);
    return false;
}

void mapped_files_expire(struct mapped_files *files) {
    table_retain(&files->by_key, keep_file, files, free);
    TABLE_FOREACH(entry, &files->by_key)
        ((struct mapped_file *)entry->pointer)->table.uses /= 2;
    table_memory_want_none(files->memory);
    VECTOR_FOREACH(table, &files->space.tables)
        table_memory_want(files->memory, (*table)->first_word, (*table)->words);
    adjust_memory(files);
    images_trim(files->images);
}

int mapped_files_new(sd_event *event, const struct mapped_files_options *options,
                     struct mapped_files **ret) {
    struct mapped_files *files = NEW(struct mapped_files);
    files->options = *options;
    struct images_options images = {
        .cache = options->cache,
        .symbols = options->symbols,
        .context = files,
        .key_at = capture_file_key,
        .key_fd = capture_fds(options->capture).file_key,
        .settled = on_image_settled,
    };
    int r = images_new(event, &images, &files->images);
    if (r >= 0)
        r = table_memory_new(options->capture, on_memory_changed, files, &files->memory);
    if (r >= 0)
        r = worker_attach(table_memory_worker(files->memory), event, &files->memory_changed);
    if (r < 0) {
        mapped_files_free(files);
        return r;
    }
    files->space.capacity_words = table_memory_capacity_words(files->memory);
    adjust_memory(files);
    *ret = files;
    return 0;
}

void mapped_files_free(struct mapped_files *files) {
    if (!files)
        return;
    sd_event_source_disable_unref(files->memory_changed);
    table_memory_free(files->memory);
    images_free(files->images);
    table_free_values(&files->by_key);
    table_clear(&files->by_id);
    table_clear(&files->pending);
    VECTOR_FREE(&files->space.tables);
    free(files);
}

static const char *longest_overdue(const struct mapped_files *files) {
    const struct mapped_file *longest = NULL;
    int64_t earliest_ns = clock_ns(CLOCK_MONOTONIC) - OVERDUE_NS;
    TABLE_FOREACH(entry, &files->pending) {
        if ((int64_t)entry->number < earliest_ns) {
            earliest_ns = (int64_t)entry->number;
            longest = table_pointer(&files->by_key, entry->key);
        }
    }
    return longest ? image_path(longest->image) : NULL;
}

struct mapped_files_status mapped_files_status(const struct mapped_files *files) {
    uint64_t waiting = 0;
    VECTOR_FOREACH(table, &files->space.tables)
        waiting += file_awaits_memory((struct mapped_file *)*table);
    return (struct mapped_files_status){
        .overdue_path = longest_overdue(files),
        .images = images_status(files->images),
        .evicted = files->evicted,
        .too_large = files->too_large,
        .table_bytes = files->space.used_words * sizeof(uint32_t),
        .tables_waiting = waiting,
        .table_memory_bytes = table_memory_bytes(files->memory),
        .table_capacity_bytes = files->space.capacity_words * sizeof(uint32_t),
    };
}
