#include "base/units.h"
#include "client/query/plan.h"
#include "format/disk.h"

#include <errno.h>
#include <fcntl.h>

/* A file with a higher descriptor is mapped and closed. */
#define DESCRIPTORS_MAX 256
#define LISTINGS_MAX 100
#define LATENESS_MAX_NS (100 * NS_PER_MS)

static int64_t nominal_ns(int64_t ns) {
    return ns % NS_PER_S < LATENESS_MAX_NS ? ns - ns % NS_PER_S : ns;
}

struct span span_nominal(struct span span) {
    int64_t end_ns =
        nominal_ns(span.end_ns) > span.start_ns ? nominal_ns(span.end_ns) : span.end_ns;
    /* Times are printed in whole milliseconds, and the end must then still be after the start. */
    if (end_ns - end_ns % NS_PER_MS <= span.start_ns)
        end_ns += NS_PER_MS - end_ns % NS_PER_MS;
    return (struct span){nominal_ns(span.start_ns), end_ns};
}

struct reader *reader_new(void) {
    return NEW(struct reader);
}

void reader_free(struct reader *reader) {
    if (!reader)
        return;
    VECTOR_FOREACH(stored, &reader->files) {
        free(stored->name);
        file_free(stored->file);
    }
    VECTOR_FREE(&reader->files);
    decoder_clear(&reader->decoder);
    free(reader);
}

void reader_add_file(void *context, const char *name, int fd) {
    struct reader *reader = context;
    struct stored_file stored = {.name = xstrdup(name)};
    stored.error = fd < 0 ? fd : file_open(fd, &reader->decoder, &stored.file);
    /* Reading is cheaper than a mapping's page faults, but descriptors may run out. */
    if (!stored.error && fd >= MIN(DESCRIPTORS_MAX, sysconf(_SC_OPEN_MAX) / 4))
        stored.error = file_map(stored.file);
    VECTOR_PUSH(&reader->files, stored);
}

struct listing {
    struct reader *reader;
    const char *directory;
    int fd;
    struct profile *seen; /* its strings are the paths */
    bool changed;
};

static void add_listed(void *context, const char *path) {
    struct listing *listing = context;
    size_t known = listing->seen->strings.count;
    if (profile_add_string(listing->seen, path) < known)
        return;
    listing->changed = true;
    int fd = disk_open_file(listing->fd, path);
    if (fd == -ENOENT)
        return;
    AUTO_FREE char *name = xasprintf("%s/%s", listing->directory, path);
    reader_add_file(listing->reader, name, fd);
}

int reader_add_directory(struct reader *reader, const char *directory) {
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    AUTO(profile) *seen = profile_new();
    struct listing listing = {.reader = reader, .directory = directory, .fd = fd, .seen = seen};
    bool is_store = false;
    for (unsigned part = 0; part < PART_COUNT; part++) {
        /* A daemon may replace a file between its listing and its opening. What replaced it is
         * there before it goes, so a listing that shows nothing new has missed nothing. */
        listing.changed = true;
        for (unsigned round = 0; listing.changed && round < LISTINGS_MAX; round++) {
            listing.changed = false;
            int error = disk_list(fd, part, false, add_listed, &listing);
            if (error < 0 && error != -ENOENT && error != -ENOTDIR)
                return error;
            is_store |= !error;
        }
    }
    return is_store ? 0 : -ENODATA;
}

struct span reader_extent(const struct reader *reader) {
    struct span extent = {INT64_MAX, 0};
    VECTOR_FOREACH(stored, &reader->files) {
        if (stored->error)
            continue;
        const struct summary *summary = &stored->file->summary;
        struct span span = span_nominal((struct span){summary->start_ns, summary->end_ns});
        extent.start_ns = MIN(extent.start_ns, span.start_ns);
        /* The last of several windows may lie wholly after the second. */
        bool several = summary->first_sequence != summary->last_sequence;
        extent.end_ns =
            MAX(extent.end_ns, several || summary->has_times ? summary->end_ns : span.end_ns);
    }
    return extent.start_ns == INT64_MAX ? (struct span){0} : extent;
}

static int listed_by_sequence(const void *left, const void *right) {
    const struct listed_span *a = left, *b = right;
    return COMPARE(a->run_id, b->run_id) ?: COMPARE(a->first_sequence, b->first_sequence);
}

static int listed_by_time(const void *left, const void *right) {
    const struct listed_span *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns) ?: listed_by_sequence(a, b);
}

/* Spans of different parts that share a window become one. Returns how many are left. */
static size_t join_listed(struct listed_span *spans, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct listed_span *last = kept ? &spans[kept - 1] : NULL;
        if (!last || last->run_id != spans[i].run_id ||
            last->last_sequence < spans[i].first_sequence) {
            spans[kept++] = spans[i];
            continue;
        }
        last->start_ns = MIN(last->start_ns, spans[i].start_ns);
        last->end_ns = MAX(last->end_ns, spans[i].end_ns);
        last->last_sequence = MAX(last->last_sequence, spans[i].last_sequence);
        last->parts |= spans[i].parts;
    }
    return kept;
}

size_t reader_list(struct reader *reader, int64_t since_ns, int64_t until_ns,
                   struct listed_span **ret) {
    AUTO_PLAN plan = {0};
    plan_make(reader, since_ns, until_ns, NULL, PARTS_ALL, &plan);
    VECTOR(struct listed_span) listed = {0};
    VECTOR_FOREACH(planned, &plan.files) {
        const struct directory *directory = &planned->stored->file->directory;
        for (size_t i = 0; i < directory->spans.count; i++) {
            const struct file_span *span = &directory->spans.items[i];
            const struct window *windows = &directory->windows.items[span->first_window];
            if (planned->span_map[i] != SPAN_LEFT_OUT)
                VECTOR_PUSH(&listed, (struct listed_span){
                                         .start_ns = span->start_ns,
                                         .end_ns = span->end_ns,
                                         .run_id = windows->run_id,
                                         .first_sequence = windows->sequence,
                                         .last_sequence = windows[span->windows - 1].sequence,
                                         .parts = 1U << planned->part,
                                         .recorded_parts = windows->recorded_parts,
                                     });
        }
    }
    VECTOR_SORT(&listed, listed_by_sequence);
    listed.count = join_listed(listed.items, listed.count);
    VECTOR_SORT(&listed, listed_by_time);
    *ret = listed.items;
    return listed.count;
}
