#include "capture/table_memory.h"

#include <string.h>

#include "base/units.h"
#include "capture/internal.h"

#define CHUNK_BYTES (TABLE_CHUNK_CELLS * sizeof(struct table_cell))
#define CHUNK_WORDS (CHUNK_BYTES / sizeof(uint32_t))

/* The default bound is a share of the host's memory, within these. */
#define MEMORY_SHARE 16
#define DEFAULT_BYTES_MIN (16 * MIB)
#define DEFAULT_BYTES_MAX (256 * MIB)

/* Some kernels wait once for each chunk of a batch. A short batch soon lets the next table in. */
#define BATCH_MAX 16

struct chunk {
    int fd; /* -1 unless it exists */
    bool is_wanted;
};

/* The worker's, while it runs. */
struct batch {
    struct work work;
    struct table_memory *memory;
    uint32_t count; /* 0 unless it is under way */
    uint32_t indexes[BATCH_MAX];
    int fds[BATCH_MAX];
    int error;
};

struct table_memory {
    int outer_fd; /* borrowed */
    uint64_t capacity_words;
    struct chunk *chunks;
    uint32_t chunk_count;
    struct worker *worker;
    struct batch batch;
    void (*changed)(void *context, int error);
    void *context;
};

static int chunks_add(struct batch *batch) {
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    for (uint32_t i = 0; i < batch->count; i++) {
        batch->fds[i] = bpf_map_create(BPF_MAP_TYPE_ARRAY, "table_chunk", sizeof(uint32_t),
                                       sizeof(struct table_cell), TABLE_CHUNK_CELLS, &options);
        if (batch->fds[i] < 0)
            return batch->fds[i];
    }
    return bpf_map_update_batch(batch->memory->outer_fd, batch->indexes, batch->fds,
                                &(uint32_t){batch->count}, NULL);
}

static void add_run(struct work *work) {
    struct batch *batch = (struct batch *)work;
    batch->error = chunks_add(batch);
    for (uint32_t i = 0; batch->error && i < batch->count; i++) {
        bpf_map_delete_elem(batch->memory->outer_fd, &batch->indexes[i]);
        fd_cleanup(&batch->fds[i]);
    }
}

static void remove_run(struct work *work) {
    struct batch *batch = (struct batch *)work;
    bpf_map_delete_elem(batch->memory->outer_fd, batch->indexes);
    fd_cleanup(batch->fds);
}

static void batch_done(struct work *work) {
    struct batch *batch = (struct batch *)work;
    struct table_memory *memory = batch->memory;
    for (uint32_t i = 0; i < batch->count; i++) {
        memory->chunks[batch->indexes[i]].fd = batch->fds[i];
        memory->chunks[batch->indexes[i]].is_wanted &= !batch->error;
    }
    batch->count = 0;
    if (!memory->changed)
        return;
    memory->changed(memory->context, batch->error);
    table_memory_apply(memory);
}

/* Fill the batch with chunks that are wanted and missing, or with one that is neither. */
static bool batch_gather(struct table_memory *memory, bool wanted) {
    struct batch *batch = &memory->batch;
    for (uint32_t i = 0; i < memory->chunk_count && batch->count < (wanted ? BATCH_MAX : 1); i++) {
        struct chunk *chunk = &memory->chunks[i];
        if (chunk->is_wanted == wanted && (chunk->fd < 0) == wanted) {
            batch->indexes[batch->count] = i;
            batch->fds[batch->count++] = MOVE_FD(chunk->fd);
        }
    }
    return batch->count;
}

void table_memory_apply(struct table_memory *memory) {
    struct batch *batch = &memory->batch;
    if (batch->count)
        return;
    *batch = (struct batch){.work.done = batch_done, .memory = memory};
    if (batch_gather(memory, true))
        batch->work.run = add_run;
    else if (batch_gather(memory, false))
        batch->work.run = remove_run;
    if (batch->count)
        worker_add(memory->worker, &batch->work);
}

void table_memory_want_none(struct table_memory *memory) {
    for (uint32_t i = 0; i < memory->chunk_count; i++)
        memory->chunks[i].is_wanted = false;
}

void table_memory_want(struct table_memory *memory, uint64_t first_word, uint64_t count) {
    uint64_t end = MIN(howmany(first_word + count, CHUNK_WORDS), memory->chunk_count);
    for (uint64_t i = first_word / CHUNK_WORDS; i < end; i++)
        memory->chunks[i].is_wanted = true;
}

bool table_memory_has(const struct table_memory *memory, uint64_t first_word, uint64_t count) {
    for (uint64_t i = first_word / CHUNK_WORDS; i < howmany(first_word + count, CHUNK_WORDS); i++)
        if (memory->chunks[i].fd < 0)
            return false;
    return true;
}

/* Mapped only meanwhile, or it would count as the daemon's resident memory too. */
static int chunk_write(const struct chunk *chunk, size_t offset, const void *bytes, size_t size) {
    size_t in_page = offset % getpagesize();
    CLEANUP(mapped_close) struct mapped window = {0};
    int r = mapped_open(chunk->fd, offset - in_page, in_page + size, &window);
    if (window.memory)
        memcpy((char *)window.memory + in_page, bytes, size);
    return r;
}

int table_memory_write(struct table_memory *memory, uint64_t first_word, const uint32_t *words,
                       uint64_t count) {
    int r = 0;
    for (uint64_t done = 0, length; done < count && r >= 0; done += length) {
        uint64_t word = first_word + done, in_chunk = word % CHUNK_WORDS;
        length = MIN(count - done, CHUNK_WORDS - in_chunk);
        r = chunk_write(&memory->chunks[word / CHUNK_WORDS], in_chunk * sizeof(*words),
                        words + done, length * sizeof(*words));
    }
    return r;
}

static uint64_t default_bound_bytes(void) {
    uint64_t share = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / MEMORY_SHARE;
    return MIN(MAX(share - share % CHUNK_BYTES, DEFAULT_BYTES_MIN), DEFAULT_BYTES_MAX);
}

int table_memory_new(const struct capture *capture, void (*changed)(void *context, int error),
                     void *context, struct table_memory **ret) {
    struct worker *worker;
    int r = worker_new("lookback-tables", &worker);
    if (r < 0)
        return r;
    uint64_t bytes =
        MIN(capture->options.table_bytes ?: default_bound_bytes(), TABLE_CHUNKS_MAX * CHUNK_BYTES);
    struct table_memory *memory = *ret = NEW(struct table_memory);
    *memory = (struct table_memory){
        .outer_fd = bpf_map__fd(capture->programs->maps.tables),
        .capacity_words = (bytes - bytes % sizeof(struct table_cell)) / sizeof(uint32_t),
        .chunk_count = howmany(bytes, CHUNK_BYTES),
        .worker = worker,
        .changed = changed,
        .context = context,
    };
    memory->chunks = xcalloc(memory->chunk_count, sizeof(*memory->chunks));
    for (uint32_t i = 0; i < memory->chunk_count; i++)
        memory->chunks[i].fd = -1;
    return 0;
}

void table_memory_free(struct table_memory *memory) {
    if (!memory)
        return;
    memory->changed = NULL;
    worker_free(memory->worker);
    for (uint32_t i = 0; i < memory->chunk_count; i++)
        fd_cleanup(&memory->chunks[i].fd);
    free(memory->chunks);
    free(memory);
}

struct worker *table_memory_worker(const struct table_memory *memory) {
    return memory->worker;
}

uint64_t table_memory_capacity_words(const struct table_memory *memory) {
    return memory->capacity_words;
}

uint64_t table_memory_bytes(const struct table_memory *memory) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < memory->chunk_count; i++)
        bytes += memory->chunks[i].fd >= 0 ? CHUNK_BYTES : 0;
    return bytes;
}
