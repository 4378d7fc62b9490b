#include "format/file.h"

#include "profile/processor.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

void decoder_clear(struct decoder *decoder) {
    ZSTD_freeDCtx(MOVE(decoder->zstd));
    buffer_clear(&decoder->compressed);
    buffer_clear(&decoder->threads.bytes);
    buffer_clear(&decoder->stacks.bytes);
    buffer_clear(&decoder->weights.bytes);
    VECTOR_FREE(&decoder->shard.strings);
    VECTOR_FREE(&decoder->shard.threads);
    VECTOR_FREE(&decoder->shard.modules);
    VECTOR_FREE(&decoder->shard.frames);
    VECTOR_FREE(&decoder->shard.stacks);
    VECTOR_FREE(&decoder->shard.label_sets);
    VECTOR_FREE(&decoder->weighted);
    VECTOR_FREE(&decoder->label_rows);
    VECTOR_FREE(&decoder->samples);
    VECTOR_FREE(&decoder->split);
    block_times_clear(&decoder->times);
    VECTOR_FREE(&decoder->counters);
}

void file_free(struct file *file) {
    if (!file)
        return;
    fd_cleanup(&file->fd);
    if (file->mapping)
        munmap((void *)file->mapping, file->size);
    directory_clear(&file->directory);
    buffer_clear(&file->names.bytes);
    free(file);
}

int file_map(struct file *file) {
    void *mapping = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    file->mapping = mapping;
    fd_cleanup(&file->fd);
    return 0;
}

int file_read_bytes(const struct file *file, uint64_t offset, size_t size, void *ret) {
    if (offset > file->size || size > file->size - offset)
        return -EBADMSG;
    if (file->mapping) {
        memcpy(ret, file->mapping + offset, size);
        return 0;
    }
    ssize_t got = TEMP_FAILURE_RETRY(pread(file->fd, ret, size, (off_t)offset));
    return got < 0 ? -errno : (size_t)got == size ? 0 : -EBADMSG;
}

static int read_block(const struct file *file, uint64_t offset, uint64_t size,
                      struct decoder *decoder, struct block *block) {
    if (size > MIN(file->size, BLOCK_BYTES_MAX) || size <= FRAME_HEADER_SIZE ||
        offset > file->size - size)
        return -EBADMSG;
    decoder->compressed.size = block->bytes.size = 0;
    const uint8_t *frame = file->mapping ? file->mapping + offset : NULL;
    if (!frame) {
        int error = file_read_bytes(file, offset, size, buffer_extend(&decoder->compressed, size));
        if (error < 0)
            return error;
        frame = decoder->compressed.bytes;
    }
    frame += FRAME_HEADER_SIZE;
    size -= FRAME_HEADER_SIZE;
    uint64_t raw_size = ZSTD_getFrameContentSize(frame, size);
    if (raw_size > BLOCK_BYTES_MAX)
        return -EBADMSG;
    if (!decoder->zstd && !(decoder->zstd = ZSTD_createDCtx()))
        return -ENOMEM;
    void *raw = buffer_extend(&block->bytes, raw_size);
    if (ZSTD_decompressDCtx(decoder->zstd, raw, raw_size, frame, size) != raw_size)
        return -EBADMSG;
    return block_parse(block) ? 0 : -EBADMSG;
}

static bool take_signature(struct cursor *cursor) {
    const void *bytes = cursor_bytes(cursor, SIGNATURE_SIZE);
    return bytes && memcmp(bytes, FORMAT_SIGNATURE, SIGNATURE_SIZE) == 0;
}

static bool take_frame_header(struct cursor *cursor, size_t frame_size) {
    return cursor_u32(cursor) == FRAME_MAGIC &&
           cursor_u32(cursor) == frame_size - FRAME_HEADER_SIZE;
}

static bool times_are_valid(int64_t start_ns, int64_t end_ns) {
    return 0 <= start_ns && start_ns <= end_ns && end_ns <= TIME_MAX_NS;
}

static int read_summary(struct file *file, struct decoder *decoder) {
    uint8_t head[PREAMBLE_SIZE + FRAME_HEADER_SIZE] = {0};
    int error = file_read_bytes(file, 0, MIN(sizeof(head), file->size), head);
    if (error < 0)
        return error;
    struct cursor cursor = cursor_over(head, sizeof(head));
    bool framed = take_frame_header(&cursor, PREAMBLE_SIZE);
    if (!framed || !take_signature(&cursor))
        return -EBADMSG;
    uint32_t version = cursor_u32(&cursor);
    if (version != FORMAT_VERSION)
        return version ? -EPROTONOSUPPORT : -EBADMSG;
    if (cursor_u32(&cursor) != FRAME_MAGIC)
        return -EBADMSG;
    uint64_t size = (uint64_t)cursor_u32(&cursor) + FRAME_HEADER_SIZE;
    if ((error = read_block(file, PREAMBLE_SIZE, size, decoder, &decoder->weights)) < 0)
        return error;
    struct summary *summary = &file->summary;
    bool valid = block_decode(&decoder->weights, &summary_schema, summary) && summary->parts &&
                 times_are_valid(summary->start_ns, summary->end_ns) &&
                 times_are_valid(0, summary->recorded_ns) &&
                 times_are_valid(0, summary->position_ns);
    return valid ? 0 : -EBADMSG;
}

static int read_trailer(struct file *file) {
    uint8_t trailer[TRAILER_SIZE];
    int error = file_read_bytes(file, file->size - TRAILER_SIZE, TRAILER_SIZE, trailer);
    if (error < 0)
        return error;
    struct cursor cursor = cursor_over(trailer, sizeof(trailer));
    if (!take_frame_header(&cursor, TRAILER_SIZE))
        return -EBADMSG;
    file->directory_offset = cursor_u64(&cursor);
    return take_signature(&cursor) ? 0 : -EBADMSG;
}

int file_open(int fd, struct decoder *decoder, struct file **ret) {
    AUTO(file) *file = NEW(struct file);
    file->fd = fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EBADMSG;
    file->size = status.st_size;
    int error = read_summary(file, decoder) ?: read_trailer(file);
    if (error < 0)
        return error;
    *ret = MOVE(file);
    return 0;
}

static bool link_spans(struct directory *directory) {
    uint64_t windows = 0;
    VECTOR_FOREACH(span, &directory->spans) {
        if (!span->windows || !times_are_valid(span->start_ns, span->end_ns))
            return false;
        span->first_window = windows;
        span->has_times = span->windows == 1 && windows < directory->windows.count &&
                          directory->windows.items[windows].has_times;
        windows += span->windows;
    }
    VECTOR_FOREACH(window, &directory->windows) {
        if (!times_are_valid(window->start_ns, window->end_ns))
            return false;
        window->processor = window->processor ?: EM_X86_64; /* release 1.0 ran on no other */
    }
    return windows && windows == directory->windows.count;
}

static bool link_shards(struct directory *directory) {
    uint64_t blocks = 0, processes = 0;
    VECTOR_FOREACH(shard, &directory->shards) {
        if (!shard->processes)
            return false;
        shard->first_block = blocks;
        shard->first_process = processes;
        blocks += shard->blocks;
        processes += shard->processes;
    }
    VECTOR_FOREACH(entry, &directory->blocks)
        if (entry->first_span > entry->last_span || entry->last_span >= directory->spans.count)
            return false;
    return blocks == directory->blocks.count && processes == directory->processes.count;
}

static bool name_processes(struct directory *directory, const struct block *block) {
    if (block_rows(block, &string_schema) != directory->processes.count)
        return false;
    AUTO_FREE const char **names = xcalloc(directory->processes.count, sizeof(*names));
    if (!block_decode_strings(block, &string_schema, names))
        return false;
    for (size_t i = 0; i < directory->processes.count; i++)
        directory->processes.items[i].name = names[i];
    return true;
}

int file_read_directory(struct file *file, struct decoder *decoder) {
    struct directory *directory = &file->directory;
    if (directory->windows.count)
        return 0;
    struct block *block = &file->names;
    int error = read_block(file, file->directory_offset,
                           file->size - TRAILER_SIZE - file->directory_offset, decoder, block);
    if (error < 0)
        return error;
    if (BLOCK_READ(block, &window_schema, &directory->windows) &&
        BLOCK_READ(block, &span_schema, &directory->spans) &&
        BLOCK_READ(block, &shard_schema, &directory->shards) &&
        BLOCK_READ(block, &block_schema, &directory->blocks) &&
        BLOCK_READ(block, &process_schema, &directory->processes) && link_spans(directory) &&
        link_shards(directory) && name_processes(directory, block) &&
        block_decode_strings(
            block, &syscall_schema,
            VECTOR_RESIZE(&directory->syscalls, block_rows(block, &syscall_schema))))
        return 0;
    directory_clear(directory);
    return -EBADMSG;
}

static int read_only_block(const struct file *file, const struct shard *shard, enum block_type type,
                           struct decoder *decoder, struct block *block) {
    SHARD_FOREACH_BLOCK(entry, file, shard)
        if (entry->type == type)
            return read_block(file, entry->offset, entry->size, decoder, block);
    return -EBADMSG;
}

static bool append_strings(struct profile *shard, const struct block *block) {
    size_t first = shard->strings.count;
    const char **strings =
        VECTOR_RESIZE(&shard->strings, first + block_rows(block, &string_schema));
    return block_decode_strings(block, &string_schema, strings + first);
}

static bool threads_are_valid(const struct decoder *decoder) {
    const struct profile *shard = &decoder->shard;
    VECTOR_FOREACH(thread, &shard->threads)
        LABEL_FOREACH(value, info, thread)
            if (!info->is_number && *value >= shard->strings.count)
                return false;
    VECTOR_FOREACH(thread, &decoder->weighted)
        if (*thread >= shard->threads.count)
            return false;
    return shard->threads.count;
}

int file_read_threads(const struct file *file, const struct shard *shard, struct decoder *decoder) {
    struct profile *profile = &decoder->shard;
    profile->strings.count = profile->modules.count = 0;
    profile->frames.count = profile->stacks.count = profile->label_sets.count = 0;
    decoder->shard_serial++;
    struct block *block = &decoder->threads;
    int error = read_only_block(file, shard, BLOCK_THREADS, decoder, block);
    if (error < 0)
        return error;
    VECTOR_PUSH(&profile->stacks, (struct stack){0});
    VECTOR_PUSH(&profile->label_sets, (struct label_set){0});
    bool valid =
        append_strings(profile, block) && BLOCK_READ(block, &thread_schema, &profile->threads) &&
        BLOCK_READ(block, &weighted_schema, &decoder->weighted) && threads_are_valid(decoder);
    return valid ? 0 : -EBADMSG;
}

static bool stacks_are_valid(struct profile *shard) {
    size_t strings = shard->strings.count;
    bool wrong = !shard->stacks.count;
    VECTOR_FOREACH(module, &shard->modules)
        wrong |= module->path >= strings || module->build_id >= strings;
    VECTOR_FOREACH(frame, &shard->frames) {
        wrong |= frame->name >= strings || frame->file >= strings ||
                 frame->module >= shard->modules.count;
        if (frame->kind > FRAME_MARKER)
            frame->kind = FRAME_NATIVE;
    }
    struct stack *stacks = shard->stacks.items;
    stacks[0] = (struct stack){0};
    for (size_t i = 1; i < shard->stacks.count; i++)
        wrong |= (stacks[i].parent >= i) | (stacks[i].frame >= shard->frames.count);
    return !wrong;
}

static int read_addresses(const struct file *file, const struct shard *shard,
                          struct decoder *decoder) {
    struct block *block = &decoder->weights;
    int error = read_only_block(file, shard, BLOCK_ADDRESSES, decoder, block);
    if (error < 0)
        return error;
    bool valid = block_rows(block, &address_schema) == decoder->shard.frames.count &&
                 block_decode_over(block, &address_schema, decoder->shard.frames.items);
    return valid ? 0 : -EBADMSG;
}

int file_read_stacks(const struct file *file, const struct shard *shard, bool addresses,
                     struct decoder *decoder) {
    struct profile *profile = &decoder->shard;
    struct block *block = &decoder->stacks;
    if (shard->part == PART_OF_COUNTERS)
        return 0;
    int error = read_only_block(file, shard, BLOCK_STACKS, decoder, block);
    if (error < 0)
        return error;
    bool valid = append_strings(profile, block) &&
                 BLOCK_READ(block, &module_schema, &profile->modules) &&
                 BLOCK_READ(block, &frame_schema, &profile->frames) &&
                 BLOCK_READ(block, &stack_schema, &profile->stacks) && stacks_are_valid(profile);
    return !valid ? -EBADMSG : addresses ? read_addresses(file, shard, decoder) : 0;
}

/* Files of release 1.0 name no system calls, so this build's names are used for them. */
static const char *name_syscall(const struct directory *directory, uint32_t number) {
    const char *name = number < directory->syscalls.count ? directory->syscalls.items[number] : "";
    return *name ? name : syscall_name(directory->windows.items->processor, (int)number);
}

static bool add_label_set(const struct file *file, enum kind kind, struct label_set labels,
                          struct profile *shard) {
    /* Among the stalls, the sample of a running thread has no state, and is in no system call. */
    bool is_wait = kind == PART_OF_STALLS ? labels.state : kind == KIND_OFFCPU;
    const char *name = is_wait ? name_syscall(&file->directory, labels.syscall_number) : "";
    labels.syscall = *name ? shard->strings.count : 0;
    VECTOR_PUSH(&shard->strings, name);
    if (labels.state && (labels.state < 'A' || labels.state > 'z'))
        labels.state = '?';
    VECTOR_PUSH(&shard->label_sets, labels);
    LABEL_FOREACH(value, info, &labels)
        if (!info->is_number && *value >= shard->strings.count)
            return false;
    return true;
}

/* Point each sample at a label set of the shard. A set that the cache has lost is added again,
 * which does no harm. Samples of most kinds have no labels, and keep the empty set. */
static bool decode_labels(const struct file *file, enum kind kind, struct decoder *decoder) {
    if (!part_has_waits(kind) && !block_has_columns(&decoder->weights, &label_set_schema))
        return true;
    if (!BLOCK_READ(&decoder->weights, &label_set_schema, &decoder->label_rows))
        return false;
    for (size_t i = 0; i < decoder->samples.count; i++) {
        const struct label_set *row = &decoder->label_rows.items[i];
        struct recent_labels *recent =
            &decoder->recent[XXH3_64bits(row, sizeof(*row)) % LENGTH(decoder->recent)];
        if (recent->shard_serial != decoder->shard_serial ||
            memcmp(&recent->row, row, sizeof(*row)) != 0) {
            *recent = (struct recent_labels){*row, decoder->shard_serial,
                                             decoder->shard.label_sets.count};
            if (!add_label_set(file, kind, *row, &decoder->shard))
                return false;
        }
        decoder->samples.items[i].labels = recent->labels;
    }
    return true;
}

static bool decode_samples(const struct file *file, enum kind kind, struct decoder *decoder) {
    uint64_t unit = 0;
    if (!block_decode(&decoder->weights, &unit_schema, &unit) ||
        !BLOCK_READ(&decoder->weights, &sample_schema, &decoder->samples) ||
        !decode_labels(file, kind, decoder))
        return false;
    uint64_t threshold_us = 0;
    for (size_t i = 0; kind == KIND_OFFCPU && i < file->directory.windows.count; i++)
        threshold_us = MAX(threshold_us, file->directory.windows.items[i].threshold_us);
    const struct profile *shard = &decoder->shard;
    VECTOR_FOREACH(sample, &decoder->samples) {
        if (!shard->frames.count)
            sample->stack = sample->waker_stack = 0;
        if (sample->span >= file->directory.spans.count ||
            MAX(sample->thread, sample->waker) >= shard->threads.count ||
            MAX(sample->stack, sample->waker_stack) >= shard->stacks.count)
            return false;
        sample->kind = kind;
        if (sample->reason >= REASON_COUNT)
            sample->reason = REASON_OTHER;
        sample_unpack(sample, unit, file->directory.spans.items[sample->span].start_ns,
                      threshold_us);
    }
    return true;
}

static bool decode_counters(const struct file *file, struct decoder *decoder) {
    if (!BLOCK_READ(&decoder->weights, &counters_schema, &decoder->counters))
        return false;
    VECTOR_FOREACH(counters, &decoder->counters) {
        if (counters->span >= file->directory.spans.count ||
            counters->thread >= decoder->shard.threads.count)
            return false;
        struct resident_range *resident = &counters->resident;
        if (resident->last.all_kib) {
            resident->last.at_ns = file->directory.spans.items[counters->span].end_ns;
            resident->first = resident->last;
        }
    }
    return true;
}

int file_read_weights(const struct file *file, const struct shard *shard,
                      const struct block_entry *entry, struct decoder *decoder) {
    decoder->samples.count = decoder->counters.count = 0;
    int error = read_block(file, entry->offset, entry->size, decoder, &decoder->weights);
    if (error < 0)
        return error;
    bool valid = shard->part == PART_OF_COUNTERS ? decode_counters(file, decoder)
                                                 : decode_samples(file, shard->part, decoder);
    return valid ? 0 : -EBADMSG;
}

int file_read_times(const struct file *file, const struct shard *shard,
                    const struct block_entry *weights, struct decoder *decoder) {
    const struct block_entry *next = weights + 1;
    bool found = next < file->directory.blocks.items + shard->first_block + shard->blocks &&
                 next->type == BLOCK_TIMES;
    int error = found ? read_block(file, next->offset, next->size, decoder, &decoder->weights) : 0;
    if (error < 0)
        return error;
    sample_vector rows = decoder->samples;
    decoder->samples = decoder->split;
    decoder->samples.count = 0;
    decoder->split = rows;
    return block_times_read(&decoder->times, found ? &decoder->weights : NULL, &file->directory,
                            &rows, &decoder->samples)
               ? 0
               : -EBADMSG;
}

bool block_has_spans(const struct block_entry *entry, const uint32_t *span_map) {
    for (uint32_t span = entry->first_span; span <= entry->last_span; span++)
        if (span_map[span] != SPAN_LEFT_OUT)
            return true;
    return false;
}

const char *file_error_text(int error) {
    return error == -EBADMSG           ? "cut short or corrupt"
           : error == -EPROTONOSUPPORT ? "of a newer format"
           : error == -ETIMEDOUT       ? "on a disk that does not answer"
                                       : strerror(-error);
}
