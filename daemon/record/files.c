#include "record/files.h"

#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "record/table_space.h"

/* How soon the kernel asks again for a file that it must do without. */
#define RETRY_EVICTED_NS (2 * NS_PER_S)
#define RETRY_UNREACHABLE_NS (100 * NS_PER_MS)
#define RETRY_DOUBLINGS_MAX 11
/* An indexer that was killed or abandoned has cost far more than a failure to open. */
#define DOUBLINGS_PER_INTERRUPTION 2

/* Nothing waits for a file that has been pending this long. */
#define OVERDUE_NS (10 * NS_PER_S)

/* Windows without a use after which a file is forgotten, and the same when the map is filling. */
#define IDLE_WINDOWS 360
#define IDLE_WINDOWS_CROWDED 2
#define CROWDED_FILES 512

/* A new process is looked at after each of these. One that ends sooner is not worth indexing. */
static const int64_t scan_delays_ns[] = {10 * NS_PER_MS, 60 * NS_PER_MS};
#define SCANS_MAX 256

struct file {
    struct table_tenant tenant; /* first, so that the one leads to the other */
    struct age age;
    struct image *image;
    uint32_t id;
    uint32_t former_id; /* if it came back after it was retired */
    uint32_t build;     /* of the runtime that it holds, or 0 */
    unsigned failures;
};

struct scan {
    struct task_handle task;
    int64_t exec_ns;
    size_t done; /* of scan_delays_ns */
};

struct files {
    struct files_options options;
    struct images *images;
    struct table by_key, by_id;
    struct table pending; /* key → when it was announced */
    struct table_space space;
    VECTOR(struct scan) scans;
    sd_event_source *scan_timer;
    uint64_t evicted, too_large;
};

static void tell_kernel(struct files *files, const struct file *file, struct file_entry entry) {
    entry.id = file->id;
    capture_set_file(files->options.capture, image_key(file->image), &entry);
}

static void tell_kernel_no_table(struct files *files, const struct file *file, int64_t retry_ns) {
    uint64_t announce_at = retry_ns ? (uint64_t)(clock_ns(CLOCK_MONOTONIC) + retry_ns) : NEVER;
    tell_kernel(files, file,
                (struct file_entry){.state = FILE_NO_TABLE, .announce_at = announce_at});
}

static void recognise_runtime(struct files *files, struct file *file) {
    struct builds *builds = files->options.builds;
    file->build = builds_recognise(builds, file->image);
    if (file->build)
        capture_set_build(files->options.capture, file->build,
                          &builds->by_number[file->build].build.entry);
}

/* False if there is no room. Tables that stood in its way are added to `displaced`. */
static bool place_table(struct files *files, struct file *file, uint64_t uses_limit,
                        tenant_list *displaced) {
    struct file_entry entry = {.state = FILE_LOADED, .announce_at = NEVER};
    entry.layout = image_unwind_layout(file->image);
    uint64_t words = unwind_table_words(&entry.layout);
    struct table_tenant *tenant = &file->tenant;
    if (!tenant->words) {
        size_t earlier = displaced->count;
        if (!table_space_place(&files->space, tenant, words, uses_limit, displaced))
            return false;
        for (size_t i = earlier; i < displaced->count; i++)
            tell_kernel_no_table(files, (struct file *)displaced->items[i], RETRY_EVICTED_NS);
        const uint32_t *table = image_unwind_table(file->image);
        if (!table ||
            capture_write_table(files->options.capture, tenant->first_word, table, words) < 0) {
            table_space_release(&files->space, tenant);
            tell_kernel_no_table(files, file, RETRY_EVICTED_NS);
            return true;
        }
    }
    entry.table_word = tenant->first_word;
    entry.build = file->build;
    tell_kernel(files, file, entry);
    return true;
}

/* A large table may need the place of a busy one, which then takes that of some less used. */
static void load_table(struct files *files, struct file *file) {
    AUTO_VECTOR tenant_list displaced = {0};
    if (!place_table(files, file, UINT64_MAX, &displaced)) {
        log_warning("the unwind table of %s is larger than unwind-size", image_path(file->image));
        files->too_large++;
        tell_kernel_no_table(files, file, 0);
    }
    for (size_t i = 0; i < displaced.count; i++) {
        struct table_tenant *tenant = displaced.items[i];
        files->evicted += !place_table(files, (struct file *)tenant, tenant->uses, &displaced);
    }
}

static int64_t retry_delay_ns(const struct file *file) {
    unsigned doublings =
        file->failures + DOUBLINGS_PER_INTERRUPTION * image_interruptions(file->image);
    return RETRY_UNREACHABLE_NS << MIN(doublings, RETRY_DOUBLINGS_MAX);
}

static void publish(struct files *files, struct file *file) {
    switch (image_state(file->image)) {
    case IMAGE_PENDING:
        break;
    case IMAGE_READY:
        recognise_runtime(files, file);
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
    struct files *files = context;
    table_remove(&files->pending, image_key(image));
    publish(files, table_pointer(&files->by_key, image_key(image)));
    files->options.settled(files->options.context);
}

void files_announce(struct files *files, const struct file_event *event, const char *path) {
    bool vdso = event->key == FILE_KEY_VDSO;
    struct sighting sighting = {
        .key = event->key,
        .device = event->device,
        .vdso = vdso,
        .foreseen = event->foreseen,
        .tid = (pid_t)event->tid,
        .pid = (pid_t)event->pid,
        .parent_pid = (pid_t)event->parent_pid,
        .start = event->start,
        .end = event->end,
        .path = vdso ? "[vdso]" : path,
    };
    struct file *file = table_pointer(&files->by_key, event->key);
    if (!file)
        file = table_insert(&files->by_key, event->key)->pointer = NEW(struct file);
    if (file->id != event->id) {
        table_remove(&files->by_id, file->former_id);
        file->former_id = file->id;
        file->id = event->id;
        table_insert(&files->by_id, file->id)->pointer = file;
    }
    age_touch(&file->age, files->options.aging);
    file->tenant.uses++;
    file->image = images_sight(files->images, &sighting);

    /* No window waits for a file that none of its stacks is in, nor twice for one that could not
     * be opened. */
    if (image_state(file->image) == IMAGE_PENDING && !event->foreseen && file->failures < 2 &&
        !table_find(&files->pending, event->key))
        table_insert(&files->pending, event->key)->number = clock_ns(CLOCK_MONOTONIC);
    publish(files, file);
}

static int64_t scan_due_ns(const struct scan *scan) {
    return scan->exec_ns + scan_delays_ns[scan->done];
}

static void arm_scan_timer(struct files *files) {
    int64_t next_ns = INT64_MAX;
    VECTOR_FOREACH(scan, &files->scans) {
        next_ns = MIN(next_ns, scan_due_ns(scan));
    }
    sd_event_source_set_time(files->scan_timer, next_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(files->scan_timer, SD_EVENT_ONESHOT);
}

static int on_scan_timer(__attribute__((unused)) sd_event_source *source,
                         __attribute__((unused)) uint64_t time_us, void *context) {
    struct files *files = context;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    size_t kept = 0;
    VECTOR_FOREACH(scan, &files->scans) {
        if (scan_due_ns(scan) <= now) {
            capture_scan_files(files->options.capture, &scan->task);
            scan->done++;
        }
        if (scan->done < LENGTH(scan_delays_ns))
            files->scans.items[kept++] = *scan;
    }
    files->scans.count = kept;
    arm_scan_timer(files);
    return 0;
}

void files_expect(struct files *files, const struct task_handle *task) {
    if (files->scans.count == SCANS_MAX) /* its files are announced at their first sample */
        return;
    VECTOR_PUSH(&files->scans, (struct scan){.task = *task, .exec_ns = clock_ns(CLOCK_MONOTONIC)});
    arm_scan_timer(files);
}

void files_note_walk(struct files *files, const struct raw_stack *stack) {
    uint32_t last_id = 0;
    for (const uint64_t *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        if (frame_tag(*frame) != TAG_NATIVE || frame_file_id(*frame) == last_id)
            continue;
        last_id = frame_file_id(*frame);
        struct file *file = table_pointer(&files->by_id, last_id);
        if (file)
            file->tenant.uses++;
    }
}

struct image *files_image(struct files *files, uint32_t id) {
    struct file *file = table_pointer(&files->by_id, id);
    if (!file)
        return NULL;
    age_touch(&file->age, files->options.aging);
    return file->image;
}

const struct runtime *files_runtime(const struct files *files, uint32_t id) {
    const struct file *file = table_pointer(&files->by_id, id);
    return file ? builds_runtime(files->options.builds, file->build) : NULL;
}

bool files_pending_since(const struct files *files, int64_t time_ns) {
    int64_t overdue_ns = clock_ns(CLOCK_MONOTONIC) - OVERDUE_NS;
    TABLE_FOREACH(entry, &files->pending) {
        if ((int64_t)entry->number <= time_ns && (int64_t)entry->number > overdue_ns)
            return true;
    }
    return false;
}

static bool keep_file(struct table_entry *entry, void *context) {
    struct files *files = context;
    struct file *file = entry->pointer;
    uint64_t idle = files->by_key.count > CROWDED_FILES ? IDLE_WINDOWS_CROWDED : IDLE_WINDOWS;
    enum age_step step = age_advance(&file->age, files->options.aging, idle);
    if (step == AGE_RETIRE) {
        capture_remove_file(files->options.capture, entry->key);
        table_space_release(&files->space, &file->tenant);
    }
    if (step != AGE_FREE)
        return true;
    table_space_release(&files->space, &file->tenant);
    table_remove(&files->by_id, file->id);
    table_remove(&files->by_id, file->former_id);
    table_remove(&files->pending, entry->key);
    images_forget(files->images, file->image);
    free(file);
    return false;
}

void files_expire(struct files *files) {
    table_retain(&files->by_key, keep_file, files);
    VECTOR_FOREACH(tenant, &files->space.tenants) {
        (*tenant)->uses /= 2;
    }
    images_trim(files->images);
}

int files_new(sd_event *event, const struct files_options *options, struct files **ret) {
    struct files *files = NEW(struct files);
    files->options = *options;
    files->space.capacity_words = capture_table_words(options->capture);
    struct images_options images = {
        .cache = options->cache,
        .symbols = builds_symbols(options->builds),
        .context = files,
        .key_at = capture_file_key,
        .key_fd = capture_fds(options->capture).file_key,
        .settled = on_image_settled,
    };
    int r = images_new(event, &images, &files->images);
    if (r >= 0)
        r = sd_event_add_time(event, &files->scan_timer, CLOCK_MONOTONIC, UINT64_MAX,
                              5 * NS_PER_MS / NS_PER_US, on_scan_timer, files);
    if (r < 0) {
        files_free(files);
        return r;
    }
    *ret = files;
    return 0;
}

void files_free(struct files *files) {
    if (!files)
        return;
    sd_event_source_disable_unref(files->scan_timer);
    images_free(files->images);
    table_free_values(&files->by_key);
    table_clear(&files->by_id);
    table_clear(&files->pending);
    VECTOR_FREE(&files->space.tenants);
    VECTOR_FREE(&files->scans);
    free(files);
}

static const char *longest_overdue(const struct files *files) {
    const struct file *longest = NULL;
    int64_t earliest_ns = clock_ns(CLOCK_MONOTONIC) - OVERDUE_NS;
    TABLE_FOREACH(entry, &files->pending) {
        if ((int64_t)entry->number < earliest_ns) {
            earliest_ns = (int64_t)entry->number;
            longest = table_pointer(&files->by_key, entry->key);
        }
    }
    return longest ? image_path(longest->image) : NULL;
}

struct files_status files_status(const struct files *files) {
    return (struct files_status){
        .overdue_path = longest_overdue(files),
        .images = images_status(files->images),
        .evicted = files->evicted,
        .too_large = files->too_large,
        .table_bytes = files->space.used_words * sizeof(uint32_t),
        .table_capacity_bytes = files->space.capacity_words * sizeof(uint32_t),
    };
}
