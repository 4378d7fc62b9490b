#include "processes/images.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include "base/event.h"
#include "base/log.h"
#include "base/table.h"
#include "base/vector.h"
#include "index/job.h"
#include "processes/child.h"
#include "processes/opener.h"

/* A few children run at a time. One that turns out slow, because its file is huge or its mount is
 * dead, stops counting towards those few, so that small files do not wait for it. Neither one
 * thread's files nor one file system's can take all the slots. */
#define FRESH_CHILDREN_MAX 3
#define CHILDREN_MAX 40
#define CHILDREN_PER_DEVICE_MAX 8
#define CHILDREN_PER_THREAD_MAX 4
#define FRESH_NS (40 * NS_PER_MS)
/* A prefetched file must not take the CPU from a needed one: it waits until the children are few.
 */
#define RECENT_CHILDREN_MAX 2
#define RECENT_NS NS_PER_S
#define DEADLINE_NS (60 * NS_PER_S)
/* An indexer may be killed for want of memory. If that goes on happening, the file is the cause. */
#define KILLS_MAX 4
/* Children are forked on the event loop, so dispatching yields to it after this long. */
#define DISPATCH_NS (5 * NS_PER_MS)

struct image {
    struct images *images;
    enum image_state state;
    struct image_mapping mapping;
    struct image_mapping
        later;          /* seen while pending, to try if the first fails; or without a path */
    struct index index; /* borrowed from `cached` */
    struct cached *cached;
    struct index_header header; /* a copy, which needs no disk */
    bool touched;               /* since the last trim */
    unsigned kills, timeouts;

    /* While pending. */
    bool needed; /* by a stack */
    struct image_queue *queue;
    TAILQ_ENTRY(image) link;
    struct child *child;
    int output_fd;
    int64_t started_ns;
};

TAILQ_HEAD(image_queue, image);

/* A child that a dead mount keeps from dying. */
struct stuck_child {
    uint64_t device;
    pid_t pid;
};

struct images {
    sd_event *event;
    struct images_options options;
    VECTOR(const char *) arguments; /* the indexer's */
    uint64_t arguments_hash;
    struct table by_key;
    /* A pending image is first `unsearched`. If the cache lacks it, it waits for a child in
     * `prefetched` or `needed`, and is then `running`. */
    struct image_queue unsearched, prefetched, needed, running;
    struct image *searched; /* the first of `unsearched`, while the cache looks for it */
    VECTOR(struct stuck_child) stuck_children;
    struct timer timer;
    struct images_status status;
    bool warned_of_indexer;
};

/* Have images_dispatch() run after that delay, unless it is due sooner. */
static void images_schedule(struct images *images, int64_t delay_ns) {
    int64_t due_ns = clock_ns(CLOCK_MONOTONIC) + delay_ns;
    if (!timer_is_armed(&images->timer) || due_ns < images->timer.due_ns)
        timer_arm(&images->timer, due_ns);
}

/* Move the image to the end of a queue; with NULL, only take it out of its queue. */
static void image_move(struct image *image, struct image_queue *queue) {
    struct images *images = image->images;
    if (image == images->searched) {
        cache_cancel_find(images->options.cache);
        images->searched = NULL;
    }
    if (image->queue) {
        TAILQ_REMOVE(image->queue, image, link);
        images->status.pending--;
    }
    if (queue) {
        TAILQ_INSERT_TAIL(queue, image, link);
        images->status.pending++;
    }
    image->queue = queue;
}

static void image_await_child(struct image *image) {
    image_move(image, image->needed ? &image->images->needed : &image->images->prefetched);
}

static void mapping_replace(struct image_mapping *kept, const struct image_mapping *mapping) {
    free((char *)kept->path);
    *kept = *mapping;
    kept->path = mapping->path ? xstrdup(mapping->path) : NULL;
}

static void image_stop(struct image *image) {
    image_move(image, NULL);
    if (image->child && child_is_running(child_pid(image->child)))
        VECTOR_PUSH(&image->images->stuck_children,
                    (struct stuck_child){image->mapping.device, child_pid(image->child)});
    child_free(MOVE(image->child));
    fd_cleanup(&image->output_fd);
}

/* The callback may free the image. */
static void image_settle(struct image *image, enum image_state state) {
    image_stop(image);
    image->state = state;
    const struct images_options *options = &image->images->options;
    image->touched = true;
    options->settled(options->context, image);
}

static uint64_t image_cache_name(const struct image *image) {
    uint64_t name = image->mapping.key ^ image->images->arguments_hash;
    struct utsname kernel = {0};
    if (image->mapping.vdso && uname(&kernel) == 0)
        name = XXH3_64bits_withSeed(&kernel, sizeof(kernel), name);
    return name;
}

/* Takes over `cached`. */
static bool image_take_index(struct image *image, struct cached *cached,
                             const struct index *index) {
    struct residency residency = cached_residency(cached);
    if (!residency_check(&residency, index->header, sizeof(*index->header))) {
        cached_free(cached);
        return false;
    }
    image->cached = cached;
    image->index = *index;
    image->index.residency = residency;
    image->header = *index->header;
    return true;
}

static void image_searched(void *context, struct cached *cached, const struct index *index) {
    struct image *image = context;
    images_schedule(image->images, 0);
    if (!cached || !image_take_index(image, cached, index)) {
        image_await_child(image);
        return;
    }
    image->images->status.from_cache++;
    image_settle(image, IMAGE_READY);
}

/* Start the cache's search. True if the cache's disk does not answer, in which case the image has
 * been queued to be indexed again. */
static bool image_try_cache(struct image *image) {
    struct images *images = image->images;
    int error = cache_find(images->options.cache, image_cache_name(image), image_searched, image);
    if (error == -ETIME) {
        image_await_child(image);
        return true;
    }
    if (!error)
        images->searched = image;
    images_schedule(images, CACHE_TIMEOUT_NS / 8);
    return false;
}

static int image_index_in_child(void *context) {
    const struct image *image = context;
    const struct images *images = image->images;
    child_limit_cpus();
    return opener_index(&image->mapping, &images->options, images->arguments.items,
                        image->output_fd);
}

static int image_take_output(struct image *image) {
    struct index index;
    int error = index_map(image->output_fd, &index);
    if (error < 0)
        return error;
    struct cached *cached =
        cache_keep(image->images->options.cache, image_cache_name(image), index.header, index.size);
    return image_take_index(image, cached, &index) ? 0 : -EAGAIN;
}

static void image_fail(struct image *image, int error) {
    struct images *images = image->images;
    if (error == OPENER_NOT_ELF) {
        image_settle(image, IMAGE_NOT_ELF);
        return;
    }
    log_line(LOG_DEBUG, error, "cannot index %s", image->mapping.path);
    if (error == -ENOPKG && !images->warned_of_indexer) {
        log_warning("cannot run %s, so user stacks will be short and without names", job_program());
        images->warned_of_indexer = true;
    }

    /* A shortage of resources says nothing about the file. */
    bool transient =
        error == OPENER_UNREACHABLE || error == -EAGAIN || error == -EMFILE || error == -ENOMEM;
    if (transient && image->later.path) {
        image_stop(image);
        mapping_replace(&image->mapping, &image->later);
        mapping_replace(&image->later, &(struct image_mapping){0});
        image_await_child(image);
        return;
    }
    images->status.abandoned += error == -ETIME;
    images->status.unreachable += transient;
    images->status.unreadable += !transient;
    image->timeouts += error == -ETIME;
    image->kills += error == -EOWNERDEAD;
    bool interrupted = error == -ETIME || (error == -EOWNERDEAD && image->kills < KILLS_MAX);
    image_settle(image, transient || interrupted ? IMAGE_UNREACHABLE : IMAGE_UNREADABLE);
}

static void image_child_ended(void *context, int result) {
    struct image *image = context;
    images_schedule(image->images, 0);
    int error = result ?: image_take_output(image);
    if (error) {
        image_fail(image, error);
        return;
    }
    log_debug("indexed %s in %s", image->mapping.path,
              duration_text(clock_ns(CLOCK_MONOTONIC) - image->started_ns).text);
    image->images->status.indexed++;
    image_settle(image, IMAGE_READY);
}

static int image_start(struct image *image) {
    struct images *images = image->images;
    image_move(image, &images->running);
    image->started_ns = clock_ns(CLOCK_MONOTONIC);
    image->output_fd = memfd_create("index", MFD_CLOEXEC);
    if (image->output_fd < 0)
        return -errno;
    const int kept_fds[] = {image->output_fd, images->options.key_fd};
    struct child_options options = {
        .run = image_index_in_child,
        .ended = image_child_ended,
        .context = image,
        .kept_fds = kept_fds,
        .kept_count = LENGTH(kept_fds),
        .deadline_ns = DEADLINE_NS,
    };
    return child_start(images->event, &options, &image->child);
}

static bool images_have_room_for(const struct images *images, const struct image_mapping *mapping) {
    unsigned of_thread = 0, of_device = 0;
    const struct image *image;
    TAILQ_FOREACH(image, &images->running, link) {
        of_thread += image->mapping.tid == mapping->tid;
        of_device += image->mapping.device == mapping->device;
    }
    VECTOR_FOREACH(stuck_child, &images->stuck_children)
        of_device += stuck_child->device == mapping->device;
    return of_thread < CHILDREN_PER_THREAD_MAX && of_device < CHILDREN_PER_DEVICE_MAX;
}

static void images_count_stuck_children(struct images *images) {
    VECTOR_RETAIN(stuck_child, &images->stuck_children, child_is_running(stuck_child->pid));
    if (images->stuck_children.count) /* nothing else tells us when one dies */
        images_schedule(images, NS_PER_S);
}

static struct image *images_first_with_room(const struct images *images,
                                            const struct image_queue *queue) {
    struct image *image;
    TAILQ_FOREACH(image, queue, link) {
        if (images_have_room_for(images, &image->mapping))
            break;
    }
    return image;
}

/* The image to start now, or NULL. */
static struct image *images_next(struct images *images) {
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    unsigned all = 0, fresh = 0, recent = 0;
    struct image *image;
    TAILQ_FOREACH(image, &images->running, link) {
        all++;
        fresh += image->needed && now_ns - image->started_ns < FRESH_NS;
        recent += now_ns - image->started_ns < RECENT_NS;
    }
    if (all >= CHILDREN_MAX)
        return NULL;
    image = images_first_with_room(images, &images->needed)
                ?: images_first_with_room(images, &images->prefetched);
    if (!image || (image->needed ? fresh < FRESH_CHILDREN_MAX : recent < RECENT_CHILDREN_MAX))
        return image;
    images_schedule(images, FRESH_NS / 2);
    return NULL;
}

static void images_dispatch(void *context) {
    struct images *images = context;
    images_count_stuck_children(images);
    int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + DISPATCH_NS;
    while (clock_ns(CLOCK_MONOTONIC) < end_ns) {
        struct image *image = images_next(images);
        if (image) {
            int error = image_start(image);
            if (error)
                image_fail(image, error);
        } else if (TAILQ_EMPTY(&images->unsearched) ||
                   !image_try_cache(TAILQ_FIRST(&images->unsearched))) {
            return;
        }
    }
    images_schedule(images, 0);
}

int images_new(sd_event *event, const struct images_options *options, struct images **ret) {
    AUTO(images) *images = NEW(struct images);
    images->event = event;
    images->options = *options;
    TAILQ_INIT(&images->unsearched);
    TAILQ_INIT(&images->prefetched);
    TAILQ_INIT(&images->needed);
    TAILQ_INIT(&images->running);

    VECTOR_PUSH(&images->arguments, "index");
    for (const char *const *name = options->symbols; name && *name; name++) {
        VECTOR_PUSH(&images->arguments, *name);
        images->arguments_hash = XXH3_64bits_withSeed(*name, strlen(*name), images->arguments_hash);
    }
    VECTOR_PUSH(&images->arguments, NULL);

    int error = timer_add(&images->timer, event, TIMER_EXACT_NS, SD_EVENT_PRIORITY_NORMAL,
                          images_dispatch, images);
    if (error < 0)
        return error;
    job_program(); /* found once, and not in every child */
    *ret = MOVE(images);
    return 0;
}

static void image_free(struct image *image) {
    image_stop(image);
    cached_free(image->cached);
    free((char *)image->mapping.path);
    free((char *)image->later.path);
    free(image);
}

void images_free(struct images *images) {
    if (!images)
        return;
    TABLE_FOREACH(entry, &images->by_key)
        image_free(entry->pointer);
    table_clear(&images->by_key);
    timer_remove(&images->timer);
    free(images->stuck_children.items);
    free(images->arguments.items);
    free(images);
}

struct image *images_add(struct images *images, const struct image_mapping *mapping) {
    struct image *image = table_pointer(&images->by_key, mapping->key);
    if (!image) {
        image = NEW(struct image);
        *image = (struct image){.images = images, .state = IMAGE_UNREACHABLE, .output_fd = -1};
        table_insert(&images->by_key, mapping->key)->pointer = image;
    }

    if (image->state == IMAGE_UNREACHABLE) {
        mapping_replace(&image->mapping, mapping);
        image->state = IMAGE_PENDING;
        image->needed = false;
        image_move(image, &images->unsearched);
        images_schedule(images, 0);
    } else if (image->state == IMAGE_PENDING && mapping->tid != image->mapping.tid) {
        mapping_replace(&image->later, mapping);
    }
    image->needed |= !mapping->prefetch;
    if (image->needed && image->queue == &images->prefetched) {
        image_await_child(image);
        images_schedule(images, 0);
    }
    return image;
}

void images_forget(struct images *images, struct image *image) {
    if (image->queue)
        images_schedule(images, 0);
    table_remove(&images->by_key, image->mapping.key);
    image_free(image);
}

void images_trim(struct images *images) {
    TABLE_FOREACH(entry, &images->by_key) {
        struct image *image = entry->pointer;
        if (image->touched)
            index_trim(&image->index);
        image->touched = false;
    }
}

struct images_status images_status(const struct images *images) {
    struct images_status status = images->status;
    status.known = images->by_key.count;
    status.cache_bytes = cache_status(images->options.cache).bytes;
    return status;
}

enum image_state image_state(const struct image *image) {
    return image->state;
}

unsigned image_indexer_kills(const struct image *image) {
    return image->kills + image->timeouts;
}

uint64_t image_key(const struct image *image) {
    return image->mapping.key;
}

const char *image_path(const struct image *image) {
    return image->mapping.path;
}

const char *image_build_id(const struct image *image) {
    return image->header.build_id;
}

/* Whether the index's header and segments can be read. */
static bool image_start_is_readable(const struct image *image) {
    const char *start = (const char *)image->index.header;
    return image->state == IMAGE_READY &&
           residency_check(&image->index.residency, start,
                           (const char *)image->index.functions - start);
}

struct unwind_layout image_unwind_layout(const struct image *image) {
    return image->header.layout;
}

const uint32_t *image_unwind_table(struct image *image) {
    const struct index *index = &image->index;
    image->touched = true;
    size_t size = unwind_table_words(&image->header.layout) * sizeof(*index->unwind_table);
    return residency_check(&index->residency, index->unwind_table, size) ? index->unwind_table
                                                                         : NULL;
}

struct image_function image_function_at(struct image *image, uint64_t file_offset) {
    if (!image_start_is_readable(image))
        return (struct image_function){.address = file_offset, .start = file_offset};
    image->touched = true;
    uint64_t address = index_address(&image->index, file_offset);
    const struct index_function *function = index_function_at(&image->index, address);
    return (struct image_function){
        .name = function ? index_function_name(&image->index, function) : NULL,
        .address = address,
        .start = function ? function->start : address,
    };
}

char *image_variable_at(struct image *image, uint64_t file_offset) {
    if (!image_start_is_readable(image))
        return NULL;
    image->touched = true;
    const struct index_function *variable = index_variable_at(&image->index, file_offset);
    const char *name = variable ? index_function_name(&image->index, variable) : NULL;
    if (!name)
        return NULL;
    uint64_t offset = file_offset - variable->start;
    return offset ? xasprintf("%s+0x%" PRIx64, name, offset) : xstrdup(name);
}

const struct index_symbol *image_symbol(const struct image *image, const char *name) {
    const char *const *wanted = image->images->options.symbols;
    for (uint32_t i = 0; wanted && i < image->header.symbol_count && wanted[i]; i++) {
        const struct index_symbol *symbol = &image->index.symbols[i];
        if (strcmp(wanted[i] + (*wanted[i] == SYMBOL_DEPENDS), name) == 0 &&
            residency_check(&image->index.residency, symbol, sizeof(*symbol)) && symbol->address)
            return symbol;
    }
    return NULL;
}

struct cursor image_symbol_bytes(const struct image *image, const char *name) {
    const struct index_symbol *symbol = image_symbol(image, name);
    if (!symbol)
        return (struct cursor){0};
    struct cursor names = cursor_over(image->index.names, image->header.names_size);
    cursor_bytes(&names, symbol->bytes);
    struct cursor bytes = cursor_take(&names, symbol->byte_count);
    bool readable = residency_check(&image->index.residency, bytes.at, cursor_left(&bytes));
    return readable ? bytes : (struct cursor){0};
}
