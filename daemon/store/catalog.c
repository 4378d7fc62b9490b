#include "store/catalog.h"

#include "base/log.h"

#include <errno.h>
#include <sys/stat.h>

struct entry *catalog_add(struct store *store, const struct summary *summary, const char *path,
                          enum entry_state state) {
    struct entry *entry = NEW(struct entry);
    entry->serial = ++store->last_serial;
    entry->state = state;
    entry->summary = *summary;
    entry->path = xstrdup(path ?: disk_path(summary).text);
    VECTOR_PUSH(&store->entries, entry);
    return entry;
}

void entry_free(struct entry *entry) {
    free(entry->path);
    buffer_clear(&entry->encoded);
    free(entry);
}

static int entry_compare(const void *left, const void *right) {
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
    return COMPARE(a->summary.position_ns, b->summary.position_ns) ?: COMPARE(a->serial, b->serial);
}

entry_list catalog_list(struct store *store, enum entry_state state) {
    entry_list list = {0};
    {
        STORE_LOCKED(store);
        VECTOR_FOREACH(entry, &store->entries)
            if ((*entry)->state == state)
                VECTOR_PUSH(&list, *entry);
    }
    VECTOR_SORT(&list, entry_compare);
    return list;
}

void catalog_forget(struct store *store, struct entry *entry) {
    entry_list *entries = &store->entries;
    size_t at = entries->count - 1;
    while (entries->items[at] != entry)
        at--;
    VECTOR_REMOVE(entries, at, 1);
    entry_free(entry);
}

int catalog_remove(struct store *store, struct entry *entry) {
    /* An iterator that finds the file gone passes over it. */
    if (unlinkat(store->disk.fd, entry->path, 0) < 0 && errno != ENOENT)
        return -errno;
    STORE_LOCKED(store);
    catalog_forget(store, entry);
    return 0;
}

void catalog_mark_bad(struct store *store, struct entry *entry, int error) {
    log_warning("skipping %s/%s: %s", store->directory, entry->path, file_error_text(error));
    STORE_LOCKED(store);
    entry->error = error;
}

int catalog_open(struct store *store, const struct entry *entry, struct decoder *decoder,
                 struct file **ret) {
    AUTO(file) *file = NULL;
    int fd = disk_open_file(store->disk.fd, entry->path);
    int error = fd < 0 ? fd : file_open(fd, decoder, &file) ?: file_read_directory(file, decoder);
    if (error < 0)
        return error;
    *ret = MOVE(file);
    return 0;
}

struct loader {
    struct store *store;
    struct decoder decoder;
    unsigned part;
};

static void remove_unfinished(void *context, const char *path) {
    unlinkat(((struct loader *)context)->store->disk.fd, path, 0);
}

static void load_file(void *context, const char *path) {
    struct loader *loader = context;
    struct store *store = loader->store;
    if (strlen(path) >= STORE_NAME_MAX)
        return;
    AUTO(file) *file = NULL;
    int fd = disk_open_file(store->disk.fd, path);
    int error = fd < 0 ? fd : file_open(fd, &loader->decoder, &file);
    if (!error && file->summary.parts != 1U << loader->part)
        error = -EBADMSG;
    struct summary summary = error ? (struct summary){.parts = 1U << loader->part} : file->summary;
    struct entry *entry = catalog_add(store, &summary, path, ENTRY_STORED);
    struct stat status;
    if (fstatat(store->disk.fd, path, &status, 0) == 0)
        entry->bytes = disk_bytes(status.st_size);
    entry->unknown = error;
    if (error)
        catalog_mark_bad(store, entry, error);
    if (summary.position_ns > store->newest.position_ns)
        store->newest = summary;
}

static bool may_replace(const struct summary *larger, const struct summary *smaller) {
    return larger->parts == smaller->parts && larger->run_id == smaller->run_id &&
           larger->step > smaller->step && larger->first_sequence <= smaller->first_sequence &&
           larger->last_sequence >= smaller->last_sequence;
}

/* A compaction skips files that it cannot read, so its range of sequences does not prove that it
 * holds their windows. */
static bool holds_windows(struct store *store, const struct entry *larger,
                          const struct entry *smaller, struct decoder *decoder) {
    AUTO(file) *whole = NULL;
    AUTO(file) *piece = NULL;
    if (catalog_open(store, larger, decoder, &whole) < 0 ||
        catalog_open(store, smaller, decoder, &piece) < 0)
        return false;
    size_t found = 0;
    VECTOR_FOREACH(window, &whole->directory.windows)
        if (found < piece->directory.windows.count &&
            window->sequence == piece->directory.windows.items[found].sequence)
            found++;
    return found == piece->directory.windows.count;
}

/* Each file that may replace others comes just before them. */
static int replacement_compare(const void *left, const void *right) {
    const struct summary *a = &(*(struct entry *const *)left)->summary;
    const struct summary *b = &(*(struct entry *const *)right)->summary;
    if (a->parts != b->parts || a->run_id != b->run_id)
        return COMPARE(a->parts, b->parts) ?: COMPARE(a->run_id, b->run_id);
    return COMPARE(a->first_sequence, b->first_sequence) ?: COMPARE(b->step, a->step);
}

static void remove_replaced(struct store *store, struct decoder *decoder) {
    AUTO_VECTOR entry_list files = catalog_list(store, ENTRY_STORED);
    VECTOR_SORT(&files, replacement_compare);
    const struct entry *larger = NULL;
    VECTOR_FOREACH(file, &files) {
        if (!larger || !may_replace(&larger->summary, &(*file)->summary))
            larger = *file;
        else if (holds_windows(store, larger, *file, decoder) && catalog_remove(store, *file) < 0)
            (*file)->summary.step = larger->summary.step;
    }
}

int catalog_load(struct store *store) {
    struct loader loader = {.store = store};
    int error = 0;
    for (; loader.part < PART_COUNT && (!error || error == -ENOENT); loader.part++)
        error = disk_list(store->disk.fd, loader.part, true, remove_unfinished, &loader)
                    ?: disk_list(store->disk.fd, loader.part, false, load_file, &loader);
    /* Nothing is known of a bad file's age, so it is kept as long as what is recorded now. */
    VECTOR_FOREACH(entry, &store->entries)
        if ((*entry)->unknown)
            (*entry)->summary.position_ns = store->newest.position_ns;
    remove_replaced(store, &loader.decoder);
    decoder_clear(&loader.decoder);
    return error == -ENOENT ? 0 : error;
}

struct expiry {
    struct entry *file;
    int64_t position_ns; /* by which it ages */
};

typedef VECTOR(struct expiry) expiry_list;

static int expiry_compare(const void *left, const void *right) {
    const struct expiry *a = left, *b = right;
    return COMPARE(a->position_ns, b->position_ns) ?: entry_compare(&a->file, &b->file);
}

/* A file of a sparse part ends at its last record, but lasts as long as that window's other parts.
 */
static expiry_list list_by_expiry(struct store *store) {
    AUTO_VECTOR entry_list files = catalog_list(store, ENTRY_STORED);
    expiry_list list = {0};
    const struct summary *next[PART_COUNT] = {0};
    for (size_t i = files.count; i--;) {
        const struct summary *own = &files.items[i]->summary;
        struct expiry expiry = {files.items[i], own->position_ns};
        for (unsigned part = 0; own->parts & PARTS_SPARSE && part < PART_COUNT; part++)
            if (next[part] && PARTS_REGULAR & 1U << part && next[part]->run_id == own->run_id &&
                next[part]->first_sequence <= own->last_sequence)
                expiry.position_ns = MAX(expiry.position_ns, next[part]->position_ns);
        if (!expiry.file->unknown)
            next[entry_part(expiry.file)] = own;
        VECTOR_PUSH(&list, expiry);
    }
    VECTOR_SORT(&list, expiry_compare);
    return list;
}

bool catalog_expire(struct store *store, uint64_t room) {
    AUTO_VECTOR expiry_list list = list_by_expiry(store);
    if (!list.count)
        return false;
    uint64_t bytes = room, expired = 0;
    VECTOR_FOREACH(item, &list)
        bytes += item->file->bytes;
    int64_t newest_ns = list.items[list.count - 1].position_ns;
    /* The other parts of the same windows go along with a file. */
    int64_t horizon_ns = newest_ns - store->options.retain_ns;
    VECTOR_FOREACH(item, &list) {
        uint64_t size = item->file->bytes;
        if (item->position_ns == newest_ns ||
            (item->position_ns > horizon_ns && bytes <= store_capacity(store)))
            break;
        if (item->file->error == -EPROTONOSUPPORT || catalog_remove(store, item->file) < 0)
            continue;
        horizon_ns = MAX(horizon_ns, item->position_ns);
        bytes -= size;
        expired++;
    }
    STORE_LOCKED(store);
    store->counts.files_expired += expired;
    return expired;
}
