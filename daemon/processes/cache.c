#include "processes/cache.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "base/backoff.h"
#include "base/event.h"
#include "index/paths.h"

/* The unit in which a mapping is checked and read. */
#define CHUNK_BYTES (64 * KIB)
#define PAGE_BYTES_MIN 4096

/* Searches stop while this many housekeeping items (unmaps, touches) wait for a hung disk. */
#define HOUSEKEEPING_MAX 2048

/* Backoff after a write has failed. */
#define RETRY_FIRST_NS NS_PER_S
#define RETRY_MAX_NS (64 * NS_PER_S)

struct cached {
    struct work unmap; /* first, so that a pointer to it can be cast */
    struct cache *cache;
    uint64_t name;
    char *bytes;
    size_t size;
    bool is_unsaved; /* it is in `cache->unsaved` */
    bool is_on_disk;
    TAILQ_ENTRY(cached) link;
    uint64_t readable_in[]; /* for each chunk: the last loop iteration that found it resident */
};

struct search {
    struct work work;
    struct cache *cache; /* NULL unless it is under way */
    uint64_t name;
    cache_found found;
    void *context;
    struct index index;
};

struct save {
    struct work work;
    struct cached *cached; /* NULL unless it is under way */
    bool is_abandoned;     /* its owner has freed it */
    void *copy;
};

struct page_in {
    struct work work;
    void *start;
    size_t size;
    bool worked;
};

struct housekeeping {
    struct work work;
    struct cache *cache;
    uint64_t name;
};

struct cache {
    sd_event *event;
    struct cache_files files;
    struct worker *reader, *writer;
    sd_event_source *reader_done, *writer_done;

    struct search search;
    struct save save;
    TAILQ_HEAD(, cached) unsaved;
    struct timer retry; /* armed while no write is to begin */
    struct backoff backoff;
    atomic_uint housekeeping_queued;

    struct page_in page_in;
    uint64_t waited_in; /* the iteration that `waited_ns` is of */
    int64_t waited_ns;
};

/* Mappings */

/* MADV_RANDOM: with read-ahead, a page fault on the event loop would start disk reads.
 * MADV_DONTFORK: the last process to unmap a deleted file waits for the disk, and a child must be
 * able to exit without that. */
static void advise_on_use(const void *bytes, size_t size) {
    madvise((void *)bytes, size, MADV_RANDOM);
    madvise((void *)bytes, size, MADV_DONTFORK);
}

static struct cached *cached_new(struct cache *cache, uint64_t name, const void *bytes,
                                 size_t size) {
    size_t chunks = howmany(size, CHUNK_BYTES);
    struct cached *cached = xcalloc(1, sizeof(*cached) + chunks * sizeof(uint64_t));
    *cached = (struct cached){.cache = cache, .name = name, .bytes = (char *)bytes, .size = size};
    return cached;
}

static void unmap_run(struct work *work) {
    struct cached *cached = (struct cached *)work;
    munmap(cached->bytes, cached->size);
    cached->cache->housekeeping_queued--;
    free(cached);
}

static void join_unsaved(struct cached *cached) {
    TAILQ_INSERT_TAIL(&cached->cache->unsaved, cached, link);
    cached->is_unsaved = true;
}

static void leave_unsaved(struct cached *cached) {
    TAILQ_REMOVE(&cached->cache->unsaved, cached, link);
    cached->is_unsaved = false;
}

void cached_free(struct cached *cached) {
    if (!cached)
        return;
    struct cache *cache = cached->cache;
    if (cached == cache->save.cached) {
        cache->save.is_abandoned = true;
        return;
    }
    if (cached->is_unsaved)
        leave_unsaved(cached);
    cache->housekeeping_queued++;
    cached->unmap.run = unmap_run;
    if (cached->is_on_disk)
        worker_add(cache->writer, &cached->unmap);
    else
        unmap_run(&cached->unmap);
}

void cached_set_inherited(const struct cached *cached, bool inherited) {
    if (cached)
        madvise(cached->bytes, cached->size, inherited ? MADV_DOFORK : MADV_DONTFORK);
}

/* Writing */

static void save_run(struct work *work) {
    struct save *save = (struct save *)work;
    const struct cached *cached = save->cached;
    save->copy =
        cache_files_store(&cached->cache->files, cached->name, cached->bytes, cached->size);
    if (save->copy)
        advise_on_use(save->copy, cached->size);
}

static void save_next(void *context);

static void save_done(struct work *work) {
    struct save *save = (struct save *)work;
    struct cached *cached = MOVE(save->cached);
    struct cache *cache = cached->cache;
    if (!save->copy) {
        join_unsaved(cached);
        backoff_fail(&cache->backoff, RETRY_FIRST_NS, RETRY_MAX_NS);
        timer_arm(&cache->retry, cache->backoff.until_ns);
    } else {
        cache->backoff = (struct backoff){0};
        cached->is_on_disk = mremap(save->copy, cached->size, cached->size,
                                    MREMAP_MAYMOVE | MREMAP_FIXED, cached->bytes) != MAP_FAILED;
        if (!cached->is_on_disk) {
            struct cached *unused = cached_new(cache, cached->name, save->copy, cached->size);
            unused->is_on_disk = true;
            cached_free(unused);
        }
    }
    if (save->is_abandoned)
        cached_free(cached);
    save_next(cache);
}

/* One write at a time, so that the entries still queued can be freed at once if the disk hangs. */
static void save_next(void *context) {
    struct cache *cache = context;
    struct cached *cached = TAILQ_FIRST(&cache->unsaved);
    if (!cached || cache->save.cached || timer_is_armed(&cache->retry))
        return;
    leave_unsaved(cached);
    cache->save = (struct save){.work = {.run = save_run, .done = save_done}, .cached = cached};
    worker_add(cache->writer, &cache->save.work);
}

struct cached *cache_keep(struct cache *cache, uint64_t name, const void *bytes, size_t size) {
    struct cached *cached = cached_new(cache, name, bytes, size);
    advise_on_use(bytes, size);
    if (name == CACHE_NAMELESS || size <= cache->files.bytes_max / 2)
        join_unsaved(cached);
    save_next(cache);
    return cached;
}

static void prepare_run(struct work *work) {
    AUTO_FREE struct housekeeping *item = (struct housekeeping *)work;
    cache_files_prepare(&item->cache->files);
    item->cache->housekeeping_queued--;
}

static void touch_run(struct work *work) {
    AUTO_FREE struct housekeeping *item = (struct housekeeping *)work;
    cache_files_touch(&item->cache->files, item->name);
    item->cache->housekeeping_queued--;
}

static void housekeeping_add(struct cache *cache, void (*run)(struct work *), uint64_t name) {
    struct housekeeping *item = NEW(struct housekeeping);
    *item = (struct housekeeping){{.run = run}, cache, name};
    cache->housekeeping_queued++;
    worker_add(cache->writer, &item->work);
}

/* Finding an index */

static bool debug_file_has_appeared(const struct index *index) {
    if (!index->header->lacks_debug_file)
        return false;
    struct debug_query query = {0};
    memcpy(query.build_id, index->header->build_id, sizeof(query.build_id));
    AUTO_FREE char *path = debug_path(0, DEBUG_DIRECTORY, "", &query);
    return path && access(path, F_OK) == 0;
}

static void search_run(struct work *work) {
    struct search *search = (struct search *)work;
    if (cache_files_load(&search->cache->files, search->name, &search->index) < 0)
        return;
    if (debug_file_has_appeared(&search->index))
        index_unmap(&search->index);
    else
        advise_on_use(search->index.header, search->index.size);
}

static void search_done(struct work *work) {
    struct search ended = *(struct search *)work;
    ended.cache->search = (struct search){0};
    struct cached *cached = NULL;
    if (ended.index.header) {
        cached = cached_new(ended.cache, ended.name, ended.index.header, ended.index.size);
        cached->is_on_disk = true;
        housekeeping_add(ended.cache, touch_run, ended.name);
    }
    if (ended.found)
        ended.found(ended.context, cached, &ended.index);
    else
        cached_free(cached);
}

int cache_find(struct cache *cache, uint64_t name, cache_found found, void *context) {
    if (worker_busy_ns(cache->reader) >= CACHE_TIMEOUT_NS ||
        cache->housekeeping_queued >= HOUSEKEEPING_MAX)
        return -ETIME;
    if (cache->search.cache)
        return -EBUSY;
    cache->search = (struct search){
        .work = {.run = search_run, .done = search_done},
        .cache = cache,
        .name = name,
        .found = found,
        .context = context,
    };
    worker_add(cache->reader, &cache->search.work);
    return 0;
}

void cache_cancel_find(struct cache *cache) {
    cache->search.found = NULL;
}

/* Reading */

static bool is_resident(void *start, size_t size) {
    unsigned char pages[CHUNK_BYTES / PAGE_BYTES_MIN];
    if (mincore(start, size, pages) < 0)
        return false;
    for (size_t i = 0; i < howmany(size, (size_t)getpagesize()); i++)
        if (!(pages[i] & 1))
            return false;
    return true;
}

/* Unlike a page fault, this reports a failed read as an error and not as SIGBUS. */
static void page_in_run(struct work *work) {
    struct page_in *page_in = (struct page_in *)work;
    madvise(page_in->start, page_in->size, MADV_WILLNEED);
    page_in->worked = madvise(page_in->start, page_in->size, MADV_POPULATE_READ) == 0;
}

static bool await_reader(struct cache *cache) {
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t spent_ns = MAX(cache->waited_ns, worker_busy_ns(cache->reader));
    bool idle =
        spent_ns < CACHE_TIMEOUT_NS && worker_wait(cache->reader, CACHE_TIMEOUT_NS - spent_ns);
    cache->waited_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
    return idle;
}

static bool read_in_time(struct cache *cache, uint64_t iteration, void *start, size_t size) {
    if (cache->waited_in != iteration)
        cache->waited_ns = 0;
    cache->waited_in = iteration;
    if (!await_reader(cache))
        return false;
    cache->page_in = (struct page_in){.work.run = page_in_run, .start = start, .size = size};
    worker_add(cache->reader, &cache->page_in.work);
    return await_reader(cache) && cache->page_in.worked;
}

static bool cached_is_readable(void *context, const void *start, size_t size) {
    struct cached *cached = context;
    if (!cached->is_on_disk)
        return true;
    uint64_t iteration = 0;
    sd_event_get_iteration(cached->cache->event, &iteration);
    iteration++; /* 0 is never */
    size_t offset = (const char *)start - cached->bytes, end = MIN(offset + size, cached->size);
    for (size_t at = offset - offset % CHUNK_BYTES; at < end; at += CHUNK_BYTES) {
        uint64_t *readable_in = &cached->readable_in[at / CHUNK_BYTES];
        size_t length = MIN(CHUNK_BYTES, cached->size - at);
        if (*readable_in != iteration && !is_resident(cached->bytes + at, length) &&
            !read_in_time(cached->cache, iteration, cached->bytes + at, length))
            return false;
        *readable_in = iteration;
    }
    return true;
}

struct residency cached_residency(struct cached *cached) {
    return (struct residency){cached_is_readable, cached};
}

/* Lifetime */

int cache_new(sd_event *event, const char *directory, uint64_t bytes_max,
              const struct siphash_key *secret, struct cache **ret) {
    struct cache *cache = NEW(struct cache);
    cache->event = event;
    cache->files.directory = xstrdup(directory);
    cache->files.secret = *secret;
    cache->files.bytes_max = bytes_max;
    TAILQ_INIT(&cache->unsaved);
    int error;
    if ((error = worker_new("lookback-load", &cache->reader)) < 0 ||
        (error = worker_new("lookback-cache", &cache->writer)) < 0 ||
        (error = worker_attach(cache->reader, event, &cache->reader_done)) < 0 ||
        (error = worker_attach(cache->writer, event, &cache->writer_done)) < 0 ||
        (error = timer_add(&cache->retry, event, TIMER_COARSE_NS, SD_EVENT_PRIORITY_NORMAL,
                           save_next, cache)) < 0) {
        cache_free(cache);
        return error;
    }
    housekeeping_add(cache, prepare_run, 0);
    *ret = cache;
    return 0;
}

void cache_free(struct cache *cache) {
    if (!cache)
        return;
    sd_event_source_disable_unref(cache->reader_done);
    sd_event_source_disable_unref(cache->writer_done);
    worker_free(cache->reader); /* first, since what it has found goes to the writer */
    worker_free(cache->writer);
    timer_remove(&cache->retry);
    free(cache->files.directory);
    free(cache);
}

struct cache_status cache_status(const struct cache *cache) {
    return (struct cache_status){cache->files.bytes, cache->save.cached != NULL};
}
