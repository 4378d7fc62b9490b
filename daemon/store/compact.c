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
/* An hour in one file has each stack once, which saves about this fraction of its size. */
#define GATHERING_DIVISOR 2

static struct compaction rule_of(const struct store *store, enum step step) {
    struct compaction rule = store->options.steps[step >= STEP_HOUR];
    if (step == STEP_MINUTE)
        rule.length_ns /= MINUTE_DIVISOR;
    /* Queries of the last hour are the most common, and read short files faster. */
    if (step == STEP_HOUR && (rule.after_ns == AFTER_AUTO || rule.after_ns > rule.length_ns))
        rule.after_ns = rule.length_ns;
    if (step == STEP_HOUR)
        rule.resolution_ns = 0;
    if (step == STEP_COARSE && !rule.resolution_ns)
        rule.length_ns = 0;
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

bool store_may_coarsen(const struct store *store, const struct summary *summary) {
    int64_t length_ns = rule_of(store, STEP_COARSE).length_ns;
    return length_ns && !same_period(summary, &store->newest, length_ns);
}

/* The files of one part that are to become one. */
struct group {
    unsigned part, step;
    struct entry *files[INPUTS_MAX];
    size_t count;
    uint64_t bytes;
    int64_t age_ns; /* of the last file of their period */
    bool full;      /* the next file of their period would have passed the limits on inputs */
};

static void group_add(struct group *group, struct entry *file, uint64_t bytes_max) {
    group->full |=
        group->count == INPUTS_MAX || (group->count && group->bytes + file->bytes > bytes_max);
    if (group->full)
        return;
    group->files[group->count++] = file;
    group->bytes += file->bytes;
}

/* A file of STEP_HOUR without times counts as coarse, so files without them pass that step by. */
static bool is_input(const struct entry *file, unsigned step) {
    if (step == STEP_COARSE)
        return entry_has_detail(file);
    return file->summary.step < step && !file->error &&
           (step != STEP_HOUR || file->summary.has_times);
}

static uint64_t input_bytes_max(const struct store *store) {
    return store_capacity(store) / CAPACITY_DIVISOR;
}

/* Find the oldest files of a part that can take a step: a later file has ended their period. That
 * may be of any part, since there may be no more stalls. */
static bool find_group(const struct store *store, const entry_list *files, unsigned part,
                       unsigned step, struct group *group) {
    struct compaction rule = rule_of(store, step);
    if (!rule.length_ns)
        return false;
    *group = (struct group){.part = part, .step = step};
    const struct summary *last = NULL, *newest = NULL;
    bool ended = false;
    VECTOR_FOREACH(file, files) {
        if ((*file)->unknown)
            continue;
        newest = &(*file)->summary;
        if (ended || entry_part(*file) != part)
            continue;
        ended = last && !(is_input(*file, step) && same_period(last, newest, rule.length_ns));
        if (!ended && is_input(*file, step)) {
            group_add(group, *file, input_bytes_max(store));
            last = newest;
        }
    }
    group->age_ns = last ? newest->position_ns - last->position_ns : 0;
    /* A damaged file ends a group too, but the hour that is being recorded is left as it is. */
    return last && ((ended && step < STEP_HOUR) || !same_period(last, newest, rule.length_ns));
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
static int merge_group(struct store *store, const struct group *group, size_t *ret_failed) {
    unsigned part = group->part, step = group->step;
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
        error = catalog_open(store, group->files[i], &decoder, &inputs[i].file);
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

static int compact_group(struct store *store, struct group *group) {
    if (group->bytes > input_bytes_max(store) ||
        (group->count == 1 && group->step == STEP_MINUTE)) {
        skip_file(store, group->files[0], group->step);
        return 0;
    }
    if (catalog_expire(store, group->bytes))
        return 0;

    /* How many files fit in memory shows only by trying, as it depends on what they share. */
    size_t failed = group->count;
    int error;
    store->compacting = true;
    do {
        group->count = failed;
        error = merge_group(store, group, &failed);
    } while (error == -E2BIG && failed < group->count);
    store->compacting = false;
    malloc_trim(0);

    if (error < 0 && failed < group->count && error == -ENOENT)
        return catalog_remove(store, group->files[failed]);
    if (error < 0 && failed < group->count && is_damage(error)) {
        catalog_mark_bad(store, group->files[failed], error);
        return 0;
    }
    for (size_t i = 0; i < group->count && !error; i++)
        if (catalog_remove(store, group->files[i]) < 0)
            skip_file(store, group->files[i], STEP_COARSE);
    return error;
}

static bool find_due(const struct store *store, const entry_list *files, unsigned step,
                     struct group *group) {
    int64_t after_ns = rule_of(store, step).after_ns;
    for (unsigned part = 0; part < PART_COUNT; part++)
        if (find_group(store, files, part, step, group) && group->age_ns >= after_ns)
            return true;
    return false;
}

/* If the store needs room, find what makes some. To gather an hour early loses nothing, so that
 * comes first, unless the hour would then be coarsened at once. */
static bool find_for_room(const struct store *store, const entry_list *files, struct group *group) {
    struct group largest = {0}, oldest = {0};
    uint64_t room = 0, saving = 0;
    for (unsigned part = 0; part < PART_COUNT; part++) {
        if (find_group(store, files, part, STEP_HOUR, group)) {
            saving += group->bytes / GATHERING_DIVISOR;
            largest = group->bytes > largest.bytes ? *group : largest;
        }
        if (find_group(store, files, part, STEP_COARSE, group)) {
            room = MAX(room, group->bytes);
            oldest = !oldest.count || group->age_ns > oldest.age_ns ? *group : oldest;
        }
    }
    room = MIN(MAX(room, largest.bytes), input_bytes_max(store));
    if (!oldest.count || !store_needs_room(store, files, room, 0))
        return false;
    *group = largest.count && !store_needs_room(store, files, room, saving) ? largest : oldest;
    return true;
}

/* The last minute of five goes straight into their file, and an hour that is to be coarsened is not
 * gathered first. */
static bool find_next(const struct store *store, const entry_list *files, struct group *group) {
    bool is_auto = rule_of(store, STEP_COARSE).after_ns == AFTER_AUTO;
    return find_due(store, files, STEP_COMPACT, group) ||
           find_due(store, files, STEP_MINUTE, group) ||
           (is_auto ? find_for_room(store, files, group)
                    : find_due(store, files, STEP_COARSE, group)) ||
           find_due(store, files, STEP_HOUR, group);
}

int store_compact(struct store *store) {
    /* Files without samples have no shards to pause between, and there may be thousands. */
    int error = between_shards(store);
    if (error < 0)
        return error;
    AUTO_VECTOR entry_list files = catalog_list(store, ENTRY_STORED);
    struct group group;
    return find_next(store, &files, &group) ? compact_group(store, &group) ?: 1 : 0;
}
