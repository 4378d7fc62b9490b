#include "format/encode.h"

#include "base/io.h"
#include "base/table.h"
#include "format/builder.h"
#include "profile/folded.h"
#include "profile/processor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

typedef VECTOR(struct shard_process) process_list;

/* Processes go by their names in the text, where two names may become one. */
static char *process_name(const struct profile *profile, uint32_t thread) {
    return folded_frame(profile_string(profile, profile->threads.items[thread].comm), FRAME_MARKER);
}

/* A list of rows. They are counted from 1, and 0 ends it. */
struct chain {
    uint32_t first, last, rows;
};

struct process_rows {
    char *name;
    struct chain chain;
};

/* The rows of one part of a window, chained by process name and within that by thread. */
struct window_rows {
    const struct profile *window;
    unsigned part;
    uint32_t *next;                        /* by row */
    VECTOR(struct process_rows) processes; /* by name */
};

static int process_rows_compare(const void *left, const void *right) {
    const struct process_rows *a = left, *b = right;
    return process_name_compare(a->name, b->name) ?: COMPARE(a->chain.first, b->chain.first);
}

static void chain_append(struct window_rows *rows, struct chain *chain, struct chain more) {
    *(chain->rows ? &rows->next[chain->last - 1] : &chain->first) = more.first;
    chain->last = more.last;
    chain->rows += more.rows;
}

static void chain_rows(struct window_rows *rows) {
    const struct profile *window = rows->window;
    bool counters = rows->part == PART_OF_COUNTERS;
    size_t count = counters ? window->counters.count : window->samples.count;
    AUTO_FREE struct chain *by_thread = xcalloc(window->threads.count, sizeof(*by_thread));
    rows->next = xcalloc(count, sizeof(*rows->next));
    for (uint32_t row = 0; row < count; row++) {
        if (!counters && window->samples.items[row].kind != rows->part)
            continue;
        uint32_t thread =
            counters ? window->counters.items[row].thread : window->samples.items[row].thread;
        chain_append(rows, &by_thread[thread], (struct chain){row + 1, row + 1, 1});
    }
    AUTO_TABLE positions = {0};
    for (uint32_t thread = 0; thread < window->threads.count; thread++) {
        if (!by_thread[thread].rows)
            continue;
        struct process_rows *process =
            VECTOR_FOR_KEY(&rows->processes, &positions, window->threads.items[thread].comm,
                           (struct process_rows){.name = process_name(window, thread)});
        chain_append(rows, &process->chain, by_thread[thread]);
    }
    VECTOR_SORT(&rows->processes, process_rows_compare);
}

static void add_rows(struct builder *builder, const struct window_rows *rows, struct chain chain) {
    for (uint32_t row = chain.first; row; row = rows->next[row - 1]) {
        if (rows->part == PART_OF_COUNTERS)
            builder_add_counters(builder, &rows->window->counters.items[row - 1], 0);
        else
            builder_add_sample(builder, &rows->window->samples.items[row - 1], 0);
    }
}

static void encode_window_part(struct writer *writer, const struct profile *window, unsigned part) {
    struct window_rows rows = {.window = window, .part = part};
    chain_rows(&rows);
    AUTO_VECTOR process_list processes = {0};
    VECTOR_FOREACH(process, &rows.processes)
        VECTOR_PUSH(&processes, (struct shard_process){process->chain.rows, process->name});
    processes.count = processes_sort(processes.items, processes.count);
    uint64_t rows_min = shard_rows_min(processes.items, processes.count, 1);

    for (size_t first = 0, length, done = 0; first < processes.count; first += length) {
        const struct shard_process *members = VECTOR_AT(&processes, first);
        length = shard_length(members, processes.count - first, rows_min);
        AUTO(builder) *builder = builder_new(writer, part);
        builder_from(builder, window);
        for (; done < rows.processes.count; done++) {
            const struct process_rows *next = VECTOR_AT(&rows.processes, done);
            if (process_name_compare(next->name, members[length - 1].name) > 0)
                break;
            add_rows(builder, &rows, next->chain);
        }
        builder_finish(builder, members, length);
    }
    VECTOR_FOREACH(process, &rows.processes)
        free(process->name);
    VECTOR_FREE(&rows.processes);
    free(rows.next);
}

struct window window_to_store(const struct profile *window) {
    struct window stored = window->windows.count ? window->windows.items[0] : (struct window){0};
    stored.end_ns = MIN(MAX(stored.end_ns, 0), TIME_MAX_NS);
    stored.start_ns = MIN(MAX(stored.start_ns, 0), stored.end_ns);
    stored.processor = stored.processor ?: PROCESSOR_OWN;
    stored.recorded_parts = (stored.recorded_parts & PARTS_ALL) ?: PARTS_REGULAR;
    return stored;
}

int encode_window(struct writer *writer, const struct profile *window, unsigned parts) {
    struct window stored = window_to_store(window);
    writer->summary.parts = parts;
    writer_add_window(writer, &stored, true);
    writer_begin(writer);
    for (unsigned part = 0; part < PART_COUNT && !writer->error; part++)
        if (parts & 1U << part)
            encode_window_part(writer, window, part);
    return writer_finish(writer);
}

/* The processes of a shard being made. */
struct members {
    const struct shard_process *processes;
    size_t count;
};

static bool members_span(const struct members *members, const char *first, const char *last) {
    return process_name_compare(last, members->processes[0].name) >= 0 &&
           process_name_compare(first, members->processes[members->count - 1].name) <= 0;
}

static bool keeps_times(const struct builder *builder, const struct block_entry *entry,
                        const uint32_t *spans) {
    for (uint32_t span = entry->first_span; span <= entry->last_span; span++)
        if (spans[span] != SPAN_LEFT_OUT && builder_keeps_times(builder, spans[span]))
            return true;
    return false;
}

static int copy_shard(struct builder *builder, const struct rewrite_input *input,
                      const struct shard *shard, const struct members *members,
                      struct decoder *decoder) {
    int error = file_read_threads(input->file, shard, decoder)
                    ?: file_read_stacks(input->file, shard, true, decoder);
    if (error < 0)
        return error;
    AUTO_FREE bool *wanted = xcalloc(decoder->shard.threads.count, sizeof(*wanted));
    VECTOR_FOREACH(thread, &decoder->weighted) {
        AUTO_FREE char *name = process_name(&decoder->shard, *thread);
        wanted[*thread] = members_span(members, name, name);
    }
    builder_from(builder, &decoder->shard);
    const uint32_t *spans = input->span_map;
    SHARD_FOREACH_BLOCK(entry, input->file, shard) {
        if (entry->type != BLOCK_WEIGHTS || !block_has_spans(entry, spans))
            continue;
        error = file_read_weights(input->file, shard, entry, decoder);
        if (!error && keeps_times(builder, entry, spans))
            error = file_read_times(input->file, shard, entry, decoder);
        if (error < 0)
            return error;
        VECTOR_FOREACH(sample, &decoder->samples)
            if (wanted[sample->thread] && spans[sample->span] != SPAN_LEFT_OUT)
                builder_add_sample(builder, sample, spans[sample->span]);
        VECTOR_FOREACH(counters, &decoder->counters)
            if (wanted[counters->thread] && spans[counters->span] != SPAN_LEFT_OUT)
                builder_add_counters(builder, counters, spans[counters->span]);
    }
    return 0;
}

static int copy_input(struct builder *builder, const struct rewrite_input *input, unsigned part,
                      const struct members *members, struct decoder *decoder) {
    const struct directory *directory = &input->file->directory;
    VECTOR_FOREACH(shard, &directory->shards) {
        const struct shard_process *own = &directory->processes.items[shard->first_process];
        if (shard->part != part ||
            !members_span(members, own->name, own[shard->processes - 1].name))
            continue;
        int error = copy_shard(builder, input, shard, members, decoder);
        if (error < 0)
            return error;
    }
    return 0;
}

static int rewrite_shard(struct writer *writer, struct rewrite *rewrite,
                         const struct members *members) {
    AUTO(builder) *builder = builder_new(writer, rewrite->part);
    AUTO_DECODER decoder = {0};
    for (size_t i = 0; i < rewrite->count; i++) {
        int error = copy_input(builder, &rewrite->inputs[i], rewrite->part, members, &decoder);
        if (i && rewrite->memory_bytes && builder_bytes(builder) > rewrite->memory_bytes)
            error = error ?: -E2BIG;
        if (error < 0) {
            rewrite->failed = i;
            return error;
        }
    }
    decoder_clear(&decoder);
    builder_finish(builder, members->processes, members->count);
    return writer->error;
}

int encode_files(struct writer *writer, struct rewrite *rewrite) {
    AUTO_VECTOR process_list processes = {0};
    for (size_t i = 0; i < rewrite->count; i++) {
        const struct directory *directory = &rewrite->inputs[i].file->directory;
        VECTOR_FOREACH(shard, &directory->shards)
            for (size_t j = 0; shard->part == rewrite->part && j < shard->processes; j++)
                VECTOR_PUSH(&processes, directory->processes.items[shard->first_process + j]);
    }
    processes.count = processes_sort(processes.items, processes.count);
    uint64_t rows_min =
        shard_rows_min(processes.items, processes.count, writer->directory.windows.count);

    rewrite->failed = rewrite->count;
    writer->summary.parts = 1U << rewrite->part;
    writer->summary.has_text = true;
    writer_begin(writer);
    for (size_t first = 0; first < processes.count && !writer->error;) {
        struct members members = {.processes = VECTOR_AT(&processes, first)};
        members.count = shard_length(members.processes, processes.count - first, rows_min);
        int error = rewrite_shard(writer, rewrite, &members);
        if (!error && rewrite->pause)
            error = rewrite->pause(rewrite->context);
        if (error < 0)
            return error;
        first += members.count;
    }
    return writer_finish(writer);
}

int encode_memfd(const struct buffer *bytes) {
    AUTO_CLOSE int fd = memfd_create("lookback-profile", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    int error = io_write_all(fd, bytes->bytes, bytes->size);
    if (error < 0)
        return error;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return -errno;
    return MOVE_FD(fd);
}

int encode_without_text(const struct profile *window, unsigned parts, struct buffer *ret) {
    AUTO_WRITER writer = {.fd = -1, .zstd = ZSTD_createCCtx()};
    int error = encode_window(&writer, window, parts);
    ZSTD_freeCCtx(writer.zstd);
    if (error < 0)
        return error;
    *ret = writer.output;
    writer.output = (struct buffer){0};
    return 0;
}

int encode_for_query(const struct profile *window, unsigned parts) {
    AUTO_BUFFER bytes = {0};
    return encode_without_text(window, parts, &bytes) ?: encode_memfd(&bytes);
}
