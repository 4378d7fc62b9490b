#include "format/writer.h"

#include "base/io.h"
#include "profile/folded.h"

#include <errno.h>

#define FLUSH_BYTES 65536
/* A shorter column does not pay for entropy tables of its own. */
#define COLUMN_BYTES_MIN 384

/* Each shard repeats the names that it shares with others, and costs a few zstd frames, so small
 * processes share one. */
#define SHARD_ROWS_A_WINDOW 256
#define SHARDS_USUAL_MAX 128

/* By the step of compaction: what is kept longer is worth more work. The window and the tables
 * are smaller than the levels' own, to keep the compressor near 1 MiB. */
static const struct effort {
    int level, window_log, table_log;
} efforts[] = {{1, 17, 13}, {1, 17, 13}, {1, 18, 14}, {6, 19, 16}};

void writer_clear(struct writer *writer) {
    directory_clear(&writer->directory);
    buffer_clear(&writer->output);
    draft_clear(&writer->draft);
    profile_free(MOVE(writer->names));
}

void writer_add_window(struct writer *writer, const struct window *window, bool new_span) {
    struct directory *directory = &writer->directory;
    struct summary *summary = &writer->summary;
    if (!directory->windows.count) {
        summary->start_ns = window->start_ns;
        summary->run_id = window->run_id;
        summary->first_sequence = window->sequence;
        summary->has_times = true;
    }
    summary->start_ns = MIN(summary->start_ns, window->start_ns);
    summary->end_ns = MAX(summary->end_ns, window->end_ns);
    summary->last_sequence = window->sequence;
    summary->recorded_ns +=
        MIN(window->end_ns - window->start_ns, INT64_MAX - summary->recorded_ns);
    VECTOR_PUSH(&directory->windows, *window);

    if (new_span)
        VECTOR_PUSH(&directory->spans, (struct file_span){.start_ns = window->start_ns});
    struct file_span *span = &directory->spans.items[directory->spans.count - 1];
    span->start_ns = MIN(span->start_ns, window->start_ns);
    span->end_ns = MAX(span->end_ns, window->end_ns);
    span->windows++;
    span->has_times = new_span && window->has_times;
    summary->has_times &= span->has_times;
}

static uint64_t writer_offset(const struct writer *writer) {
    return writer->flushed + writer->output.size;
}

static void flush_output(struct writer *writer, size_t least) {
    if (writer->fd < 0 || writer->output.size < least)
        return;
    if (!writer->error)
        writer->error = io_write_all(writer->fd, writer->output.bytes, writer->output.size);
    writer->flushed += writer->output.size;
    writer->output.size = 0;
}

static void begin_compression(struct writer *writer, uint64_t size) {
    const struct effort *effort = &efforts[MIN(writer->summary.step, LENGTH(efforts) - 1)];
    ZSTD_CCtx *zstd = writer->zstd;
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, effort->level);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, effort->window_log);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, effort->table_log);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_chainLog, effort->table_log);
    /* Damage to the text harms no answer of ours, but zstdcat should see it too. */
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(zstd, size);
}

static void compress(struct writer *writer, const void *bytes, size_t size, ZSTD_EndDirective end) {
    ZSTD_inBuffer in = {.src = bytes, .size = size};
    while (!writer->error) {
        ZSTD_outBuffer out = {.dst = buffer_extend(&writer->output, BUFSIZ), .size = BUFSIZ};
        size_t left = ZSTD_compressStream2(writer->zstd, &out, &in, end);
        writer->output.size -= out.size - out.pos;
        if (ZSTD_isError(left))
            writer->error = -ENOMEM;
        if (in.pos == in.size && (end == ZSTD_e_continue || !left))
            break;
    }
}

static void begin_frame(struct buffer *output, size_t frame_size) {
    buffer_uint(output, FRAME_MAGIC, 4);
    buffer_uint(output, frame_size - FRAME_HEADER_SIZE, 4);
}

/* Returns the size of the frame. */
static uint32_t write_draft(struct writer *writer) {
    struct block_draft *draft = &writer->draft;
    if (!writer->error && (draft->too_large || draft->bytes.size > BLOCK_BYTES_MAX))
        writer->error = -EFBIG;
    size_t start = writer->output.size, done = 0;
    begin_frame(&writer->output, FRAME_HEADER_SIZE);
    begin_compression(writer, draft->bytes.size);
    VECTOR_FOREACH(end, &draft->column_ends) {
        if (*end - done < COLUMN_BYTES_MIN || draft->bytes.size - *end < COLUMN_BYTES_MIN)
            continue;
        compress(writer, draft->bytes.bytes + done, *end - done, ZSTD_e_flush);
        done = *end;
    }
    compress(writer, draft->bytes.bytes + done, draft->bytes.size - done, ZSTD_e_end);
    draft->bytes.size = draft->column_ends.count = 0;

    uint32_t content_size = writer->output.size - start - FRAME_HEADER_SIZE;
    memcpy(writer->output.bytes + start + 4, &content_size, sizeof(content_size));
    flush_output(writer, FLUSH_BYTES);
    return content_size + FRAME_HEADER_SIZE;
}

void writer_begin(struct writer *writer) {
    if (!writer->zstd)
        writer->error = -ENOMEM;
    writer->names = profile_new();
    if (writer->error)
        return;
    begin_frame(&writer->output, PREAMBLE_SIZE);
    buffer_append(&writer->output, FORMAT_SIGNATURE, SIGNATURE_SIZE);
    buffer_uint(&writer->output, FORMAT_VERSION, 4);
    draft_add_sheet(&writer->draft, &summary_schema, &writer->summary, 1);
    write_draft(writer);
}

void writer_add_block(struct writer *writer, enum block_type type, uint32_t first_span,
                      uint32_t last_span) {
    struct block_entry entry = {.offset = writer_offset(writer),
                                .type = type,
                                .first_span = first_span,
                                .last_span = last_span};
    entry.size = write_draft(writer);
    VECTOR_PUSH(&writer->directory.blocks, entry);
}

static int text_sink(void *context, const void *bytes, size_t size) {
    struct writer *writer = context;
    compress(writer, bytes, size, ZSTD_e_continue);
    flush_output(writer, FLUSH_BYTES);
    return writer->error;
}

void writer_add_text(struct writer *writer, const struct profile *profile) {
    if (writer->error)
        return;
    begin_compression(writer, ZSTD_CONTENTSIZE_UNKNOWN);
    folded_write(profile, &(struct fold_options){0}, text_sink, writer);
    compress(writer, "", 0, ZSTD_e_end);
}

void writer_add_shard(struct writer *writer, unsigned part, const struct shard_process *processes,
                      size_t count) {
    struct directory *directory = &writer->directory;
    struct shard shard = {.part = part, .processes = count};
    if (directory->shards.count) {
        const struct shard *last = &directory->shards.items[directory->shards.count - 1];
        shard.first_block = last->first_block + last->blocks;
    }
    shard.blocks = directory->blocks.count - shard.first_block;
    VECTOR_PUSH(&directory->shards, shard);
    for (size_t i = 0; i < count; i++) {
        uint32_t name = profile_add_string(writer->names, processes[i].name);
        VECTOR_PUSH(&directory->processes,
                    (struct shard_process){processes[i].rows, profile_string(writer->names, name)});
    }
}

void writer_name_syscall(struct writer *writer, uint32_t number, const char *name) {
    if (number < SYSCALLS_MAX)
        *VECTOR_SLOT(&writer->directory.syscalls, number) =
            profile_string(writer->names, profile_add_string(writer->names, name));
}

int writer_finish(struct writer *writer) {
    if (writer->error)
        return writer->error;
    const struct directory *directory = &writer->directory;
    struct block_draft *draft = &writer->draft;
    size_t processes = directory->processes.count;
    AUTO_FREE const char **names = xcalloc(processes, sizeof(*names));
    for (size_t i = 0; i < processes; i++)
        names[i] = directory->processes.items[i].name;
    draft_add_sheet(draft, &window_schema, directory->windows.items, directory->windows.count);
    draft_add_sheet(draft, &span_schema, directory->spans.items, directory->spans.count);
    draft_add_sheet(draft, &shard_schema, directory->shards.items, directory->shards.count);
    draft_add_sheet(draft, &block_schema, directory->blocks.items, directory->blocks.count);
    draft_add_sheet(draft, &process_schema, directory->processes.items, processes);
    draft_add_strings(draft, &string_schema, names, processes);
    if (directory->syscalls.count)
        draft_add_strings(draft, &syscall_schema, directory->syscalls.items,
                          directory->syscalls.count);
    uint64_t offset = writer_offset(writer);
    write_draft(writer);

    begin_frame(&writer->output, TRAILER_SIZE);
    buffer_uint(&writer->output, offset, 8);
    buffer_append(&writer->output, FORMAT_SIGNATURE, SIGNATURE_SIZE);
    flush_output(writer, 0);
    return writer->error;
}

static int process_compare(const void *a, const void *b) {
    return process_name_compare(((const struct shard_process *)a)->name,
                                ((const struct shard_process *)b)->name);
}

size_t processes_sort(struct shard_process *processes, size_t count) {
    if (count < 2)
        return count;
    qsort(processes, count, sizeof(*processes), process_compare);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (process_compare(&processes[kept - 1], &processes[i]) == 0)
            processes[kept - 1].rows += processes[i].rows;
        else
            processes[kept++] = processes[i];
    }
    return kept;
}

uint64_t shard_rows_min(const struct shard_process *processes, size_t count, size_t windows) {
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += processes[i].rows;
    return MAX(windows * SHARD_ROWS_A_WINDOW, rows / SHARDS_USUAL_MAX);
}

size_t shard_length(const struct shard_process *processes, size_t count, uint64_t rows_min) {
    size_t length = 1;
    for (uint64_t rows = processes[0].rows;
         length < count && rows < rows_min && processes[length].rows < rows_min;)
        rows += processes[length++].rows;
    return length;
}
