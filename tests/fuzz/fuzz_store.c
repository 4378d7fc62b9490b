/* Any bytes as a file of a store. A checksum would stop nearly every change to a block, so most
 * inputs are changed inside one, which is then compressed again. */
#include "client/analysis/function_sums.h"
#include "client/query/reader.h"
#include "format/encode.h"
#include "fuzz.h"
#include "profile/folded.h"
#include "tests/support/random.h"

#define BLOCK_ROOM 65536

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t size_max, unsigned seed);

static int memfd_of(const uint8_t *bytes, size_t size) {
    return encode_memfd(&(struct buffer){.bytes = (uint8_t *)bytes, .size = size});
}

static struct file *open_file(const uint8_t *bytes, size_t size) {
    AUTO_DECODER decoder = {0};
    AUTO(file) *file = NULL;
    int error =
        file_open(memfd_of(bytes, size), &decoder, &file) ?: file_read_directory(file, &decoder);
    return error ? NULL : MOVE(file);
}

/* Append a block as a frame, perhaps changed. Returns the frame's size. */
static uint32_t append_block(struct buffer *out, const uint8_t *frame, size_t size, bool change) {
    static uint8_t raw[BLOCK_ROOM], packed[ZSTD_COMPRESSBOUND(BLOCK_ROOM)];
    size = ZSTD_decompress(raw, sizeof(raw), frame + FRAME_HEADER_SIZE, size - FRAME_HEADER_SIZE);
    size = ZSTD_isError(size) ? 0 : size;
    /* A change of length would spoil the sizes of the columns. */
    if (change && size)
        LLVMFuzzerMutate(raw, size, size);
    size = ZSTD_compress(packed, sizeof(packed), raw, size, 1);
    buffer_uint(out, FRAME_MAGIC, 4);
    buffer_uint(out, size, 4);
    buffer_append(out, packed, size);
    return size + FRAME_HEADER_SIZE;
}

static bool is_inside(const struct block_entry *entry, size_t size) {
    return entry->size > FRAME_HEADER_SIZE && entry->offset < size &&
           entry->size <= size - entry->offset;
}

static void rebuild(struct writer *writer, const struct file *file, const uint8_t *bytes,
                    uint64_t *random) {
    const struct directory *from = &file->directory;
    VECTOR_FOREACH(window, &from->windows)
        VECTOR_PUSH(&writer->directory.windows, *window);
    VECTOR_FOREACH(span, &from->spans)
        VECTOR_PUSH(&writer->directory.spans, *span);
    VECTOR_FOREACH(name, &from->syscalls)
        VECTOR_PUSH(&writer->directory.syscalls, *name);
    writer_begin(writer);
    uint32_t changed = random_below(random, from->blocks.count + 1);
    VECTOR_FOREACH(shard, &from->shards) {
        SHARD_FOREACH_BLOCK(entry, file, shard) {
            struct block_entry moved = *entry;
            moved.offset = writer->output.size;
            if (is_inside(entry, file->size))
                moved.size = append_block(&writer->output, bytes + entry->offset, entry->size,
                                          entry - from->blocks.items == changed);
            VECTOR_PUSH(&writer->directory.blocks, moved);
        }
        writer_add_shard(writer, shard->part, &from->processes.items[shard->first_process],
                         shard->processes);
    }
    writer_finish(writer);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t size_max, unsigned seed) {
    uint64_t random = seed;
    AUTO(file) *file = open_file(bytes, size);
    uint32_t choice = random_below(&random, 8);
    if (!file || choice == 0)
        return LLVMFuzzerMutate(bytes, size, size_max);
    AUTO_WRITER writer = {.fd = -1, .zstd = ZSTD_createCCtx(), .summary = file->summary};
    if (choice == 1) {
        size_t directory = file->directory_offset, trailer = size - TRAILER_SIZE;
        buffer_append(&writer.output, bytes, directory);
        append_block(&writer.output, bytes + directory, trailer - directory, true);
        buffer_append(&writer.output, bytes + trailer, TRAILER_SIZE);
    } else {
        rebuild(&writer, file, bytes, &random);
    }
    ZSTD_freeCCtx(writer.zstd);
    if (writer.output.size > size_max)
        return size;
    memcpy(bytes, writer.output.bytes, writer.output.size);
    return writer.output.size;
}

static int discard(void *context, const void *bytes, size_t size) {
    (void)context, (void)bytes, (void)size;
    return 0;
}

/* From a third of the way through the file, which cuts a span that has times. */
static void query_part(const uint8_t *bytes, size_t size) {
    AUTO(reader) *reader = reader_new();
    reader_add_file(reader, "file", memfd_of(bytes, size));
    struct span all = reader_extent(reader);
    struct selection selection = SELECTION_ALL;
    selection.parts = PARTS_OF_KINDS;
    selection.since_ns = all.start_ns + span_length_ns(all) / 3;
    profile_free(reader_read(reader, &selection, NULL));
}

static void query(const uint8_t *bytes, size_t size, unsigned detail,
                  const struct stack_hooks *hooks) {
    AUTO(reader) *reader = reader_new();
    reader_add_file(reader, "file", memfd_of(bytes, size));
    struct selection selection = SELECTION_ALL;
    selection.detail = detail;
    selection.hooks = hooks;
    AUTO(profile) *answer = reader_read(reader, &selection, NULL);
    struct fold_options options = {.by = {{LABEL_MODULE, LABEL_SYSCALL}, 2}, .wakers = true};
    folded_write(answer, &options, discard, NULL);
    AUTO_FREE struct listed_span *spans = NULL;
    reader_list(reader, 0, INT64_MAX, &spans);
}

/* As the daemon would, and as `save` does: into one span, or into the same ones. */
static void compact(const uint8_t *bytes, size_t size, bool coarsen) {
    AUTO(file) *file = open_file(bytes, size);
    if (!file)
        return;
    AUTO_WRITER writer = {.fd = -1, .zstd = ZSTD_createCCtx()};
    const struct directory *from = &file->directory;
    AUTO_FREE uint32_t *span_map = xcalloc(from->spans.count, sizeof(*span_map));
    for (size_t i = 0; i < from->spans.count; i++) {
        const struct file_span *span = &from->spans.items[i];
        for (size_t j = 0; j < span->windows; j++)
            writer_add_window(&writer, &from->windows.items[span->first_window + j],
                              j == 0 && (i == 0 || !coarsen));
        span_map[i] = writer.directory.spans.count - 1;
    }
    encode_files(&writer,
                 &(struct rewrite){.inputs = &(struct rewrite_input){file, span_map},
                                   .count = 1,
                                   .part = __builtin_ctz(file->summary.parts) % PART_COUNT});
    ZSTD_freeCCtx(writer.zstd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    query(bytes, size, DETAIL_ALL, NULL);
    query(bytes, size, DETAIL_STACKS, NULL);
    AUTO_FUNCTION_SUMS sums = {0};
    struct stack_hooks hooks = function_sums_hooks(&sums);
    query(bytes, size, DETAIL_STACKS, &hooks);
    query_part(bytes, size);
    compact(bytes, size, true);
    compact(bytes, size, false);
    return 0;
}
