/* Choosing the files that become one, and replacing them. */
#include "format/encode.h"
#include "store/catalog.h"

#include <errno.h>
#include <malloc.h>

/* Each is open while it is merged. */
#define INPUTS_MAX 128
/* Inputs are limited to this fraction of the store: the new file needs room beside them, and
 * history is expired to make that room. */
#define CAPACITY_DIVISOR 8

/* Windows are first gathered into files this many times shorter than the first configured step's.
 * Each repeats most of the others' stacks, and a query of the last minutes would decode them all.
 */
#define MINUTE_DIVISOR 5

static struct compaction rule_of(const struct store *store, enum step step) {
    struct compaction rule = store->options.steps[step == STEP_COARSE];
    if (step == STEP_MINUTE)
        rule.length_ns /= MINUTE_DIVISOR;
    return rule;
}

/* A window belongs to the period of its middle, since a window that is meant to start on the minute
 * may start just before. */
static int64_t period_of(int64_t start_ns, int64_t end_ns, int64_t length_ns) {
    return (start_ns + (end_ns - start_ns) / 2) / length_ns;
}

static bool same_period(const struct summary *a, const struct summary *b, int64_t length_ns) {
    return a->run_id == b->run_id && period_of(a->start_ns, a->end_ns, length_ns) ==
                                         period_of(b->start_ns, b->end_ns, length_ns);
}

/* Fill `group` with the oldest files of a part that are due for a step. They are due once a later
 * file has ended their period. */
static bool find_group(const struct store *store, const entry_list *files, unsigned part,
                       unsigned step, entry_list *group) {
    struct compaction rule = rule_of(store, step);
    int64_t newest_ns = files->items[files->count - 1]->summary.position_ns;
    group->count = 0;
    VECTOR_FOREACH(file, files) {
        const struct summary *summary = &(*file)->summary;
        if (summary->parts != 1U << part || (*file)->unknown)
            continue;
        bool eligible = summary->step < step && !(*file)->error;
        if (group->count) {
            const struct summary *last = &group->items[group->count - 1]->summary;
            if (!eligible || !same_period(last, summary, rule.length_ns))
                return newest_ns - last->position_ns >= rule.after_ns;
        }
        if (eligible)
            VECTOR_PUSH(group, *file);
    }
    return false;
}

static bool joins_last_span(const struct writer *writer, const struct file_span *span,
                            int64_t resolution_ns) {
    if (!resolution_ns || !writer->directory.spans.count)
        return false;
    const struct window *last =
        &writer->directory.windows.items[writer->directory.windows.count - 1];
    return period_of(last->start_ns, last->end_ns, resolution_ns) ==
           period_of(span->start_ns, span->end_ns, resolution_ns);
}

static uint32_t *add_spans(struct writer *writer, const struct file *file, int64_t resolution_ns) {
    const struct directory *directory = &file->directory;
    uint32_t *span_map = xcalloc(directory->spans.count, sizeof(*span_map));
    for (size_t i = 0; i < directory->spans.count; i++) {
        const struct file_span *span = &directory->spans.items[i];
        bool joins = joins_last_span(writer, span, resolution_ns);
        for (size_t j = 0; j < span->windows; j++)
            writer_add_window(writer, &directory->windows.items[span->first_window + j],
                              j == 0 && !joins);
        span_map[i] = writer->directory.spans.count - 1;
    }
    writer->summary.position_ns = file->summary.position_ns;
    return span_map;
}

/* A compaction may take longer than a window, and must not keep one from the disk. */
static int between_shards(void *context) {
    struct store *store = context;
    bool stopping, windows_wait;
    {
        STORE_LOCKED(store);
        stopping = store->stopping;
        windows_wait = store->waiting_bytes;
    }
    return stopping ? -ECANCELED : windows_wait ? store_write_windows(store) : 0;
}

static int write_merged(struct store *store, struct rewrite *rewrite, struct writer *writer) {
    AUTO_NEW_FILE file = {0};
    int error = new_file_create(&store->disk, &writer->summary, &file);
    if (error < 0)
        return error;
    writer->fd = file.fd;
    if ((error = encode_files(writer, rewrite) ?: new_file_publish(&file)) < 0)
        return error;
    STORE_LOCKED(store);
    catalog_add(store, &writer->summary, NULL, ENTRY_STORED)->bytes = disk_bytes(writer->flushed);
    store->counts.compactions++;
    return 0;
}

/* On failure `ret_failed` is as in struct rewrite. */
static int merge_group(struct store *store, const entry_list *group, unsigned part, unsigned step,
                       size_t *ret_failed) {
    struct rewrite_input inputs[INPUTS_MAX] = {0};
    struct rewrite rewrite = {.inputs = inputs,
                              .count = group->count,
                              .part = part,
                              .memory_bytes = store->options.memory_bytes,
                              .pause = between_shards,
                              .context = store,
                              .failed = group->count};
    AUTO_WRITER writer = {.zstd = store->zstd, .summary = {.parts = 1U << part, .step = step}};
    AUTO_DECODER decoder = {0};
    int error = 0;
    for (size_t i = 0; i < group->count && !error; i++) {
        error = catalog_open(store, group->items[i], &decoder, &inputs[i].file);
        if (error < 0)
            rewrite.failed = i;
        else
            inputs[i].span_map =
                add_spans(&writer, inputs[i].file, rule_of(store, step).resolution_ns);
    }
    error = error ?: write_merged(store, &rewrite, &writer);
    for (size_t i = 0; i < group->count; i++) {
        file_free(inputs[i].file);
        free(inputs[i].span_map);
    }
    *ret_failed = rewrite.failed;
    return error;
}

/* Leave a file as it is, though a later start may look at it again. */
static void skip_file(struct store *store, struct entry *file, unsigned step) {
    STORE_LOCKED(store);
    file->summary.step = step;
}

static bool is_damage(int error) {
    return error == -EBADMSG || error == -EPROTONOSUPPORT || error == -EIO || error == -EACCES;
}

static int compact_group(struct store *store, entry_list *group, unsigned part, unsigned step) {
    uint64_t bytes = 0;
    size_t fitting = 0;
    while (fitting < MIN(group->count, INPUTS_MAX) &&
           bytes + group->items[fitting]->bytes <= store_capacity(store) / CAPACITY_DIVISOR)
        bytes += group->items[fitting++]->bytes;
    if (!fitting || (fitting == 1 && step == STEP_MINUTE)) {
        skip_file(store, group->items[0], step);
        return 0;
    }
    if (catalog_expire(store, bytes))
        return 0;

    /* How many files fit in memory shows only by trying, as it depends on what they share. */
    size_t failed = fitting;
    int error;
    store->compacting = true;
    do {
        group->count = failed;
        error = merge_group(store, group, part, step, &failed);
    } while (error == -E2BIG && failed < group->count);
    store->compacting = false;
    malloc_trim(0);

    if (error < 0 && failed < group->count && error == -ENOENT)
        return catalog_remove(store, group->items[failed]);
    if (error < 0 && failed < group->count && is_damage(error)) {
        catalog_mark_bad(store, group->items[failed], error);
        return 0;
    }
    for (size_t i = 0; i < group->count && !error; i++)
        if (catalog_remove(store, group->items[i]) < 0)
            skip_file(store, group->items[i], STEP_COARSE);
    return error;
}

int store_compact(struct store *store) {
    /* Files without samples have no shards to pause between, and there may be thousands. */
    int error = between_shards(store);
    if (error < 0)
        return error;
    AUTO_VECTOR entry_list files = catalog_list(store, ENTRY_STORED);
    AUTO_VECTOR entry_list group = {0};
    /* The last minute of five goes straight into their file. */
    static const enum step steps[] = {STEP_COMPACT, STEP_MINUTE, STEP_COARSE};
    for (const enum step *step = steps; files.count && step < steps + LENGTH(steps); step++)
        for (unsigned part = 0; rule_of(store, *step).length_ns && part < PART_COUNT; part++)
            if (find_group(store, &files, part, *step, &group))
                return compact_group(store, &group, part, *step) ?: 1;
    return 0;
}
