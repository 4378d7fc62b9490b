/* Reading one file. Everything in it is checked before it is used. Errors are -EBADMSG for a file
 * that is cut or corrupt, -EPROTONOSUPPORT for a newer format, or those of reading. */
#pragma once

#include "format/times.h"

#include <zstd.h>

/* The buffers of one thread's reading, and the shard that it read last. All zeroes is a new one. */
struct decoder {
    ZSTD_DCtx *zstd;
    struct buffer compressed;
    struct block threads, stacks, weights;

    /* Only its vectors of strings, threads, label sets, modules, frames and stacks are set: it is a
     * source for a merge, and nothing can be added to it. */
    struct profile shard;
    VECTOR(uint32_t) weighted;           /* the threads that have weights; the others are wakers */
    VECTOR(struct label_set) label_rows; /* one for each sample, as the file has them */
    /* A direct-mapped cache from such a row to its label set, in the shard with that serial. */
    struct recent_labels {
        struct label_set row;
        uint32_t shard_serial, labels;
    } recent[1024];
    uint32_t shard_serial;
    sample_vector samples, split;
    struct block_times times;
    VECTOR(struct thread_counters) counters;
};

void decoder_clear(struct decoder *decoder);
#define AUTO_DECODER CLEANUP(decoder_clear) struct decoder

struct file {
    int fd; /* or -1 if it is mapped */
    const uint8_t *mapping;
    uint64_t size, directory_offset;
    struct summary summary;
    struct directory directory; /* empty until file_read_directory() */
    struct block names;         /* holds the directory's names */
};

/* Takes over `fd`, also on failure, and reads the summary. */
int file_open(int fd, struct decoder *decoder, struct file **ret);
void file_free(struct file *file);
DEFINE_AUTO(file)

/* Why a file cannot be read, in words. */
const char *file_error_text(int error);

/* Give up the descriptor for a mapping, on which a failing disk is a signal and not an error. */
int file_map(struct file *file);

int file_read_bytes(const struct file *file, uint64_t offset, size_t size, void *ret);
int file_read_directory(struct file *file, struct decoder *decoder);

/* Begin a shard: its threads, and no stacks but the empty one. */
int file_read_threads(const struct file *file, const struct shard *shard, struct decoder *decoder);
int file_read_stacks(const struct file *file, const struct shard *shard, bool addresses,
                     struct decoder *decoder);

/* Replace the decoder's samples and counters with a block of the shard's totals or weights. If its
 * stacks were not read, samples have none. */
int file_read_weights(const struct file *file, const struct shard *shard,
                      const struct block_entry *entry, struct decoder *decoder);

/* After that, for a block of weights: replace the samples with their records. */
int file_read_times(const struct file *file, const struct shard *shard,
                    const struct block_entry *weights, struct decoder *decoder);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SHARD_FOREACH_BLOCK(entry, file, shard)                                                   \
    for (const struct block_entry *entry = (file)->directory.blocks.items + (shard)->first_block, \
                                  *entry##_end = entry + (shard)->blocks;                         \
         entry < entry##_end; entry++)
// NOLINTEND(bugprone-macro-parentheses)

/* Whether a block has any of the spans that are not SPAN_LEFT_OUT in a map of the file's spans. */
bool block_has_spans(const struct block_entry *entry, const uint32_t *span_map);
