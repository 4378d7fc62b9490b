/* Writing one file, a shard at a time, so that memory follows the largest shard. The first error
 * is kept, makes the rest do nothing, and is returned by writer_finish(). */
#pragma once

#include "format/format.h"

#include <zstd.h>

struct writer {
    /* Set by the caller, with the directory's windows and spans, before writer_begin(). */
    int fd;          /* or -1 to leave the whole file in `output` */
    ZSTD_CCtx *zstd; /* borrowed; others may use it between shards */
    struct summary summary;
    struct directory directory;

    struct buffer output;
    uint64_t flushed;
    struct block_draft draft;
    struct profile *names; /* holds the directory's names */
    int error;
};

void writer_clear(struct writer *writer);
#define AUTO_WRITER CLEANUP(writer_clear) struct writer

/* Add a window to the directory, in a span of its own or in the last one, and to the summary. */
void writer_add_window(struct writer *writer, const struct window *window, bool new_span);

void writer_begin(struct writer *writer);
int writer_finish(struct writer *writer);

/* Write the draft as a block of the shard being written, and empty it. */
void writer_add_block(struct writer *writer, enum block_type type, uint32_t first_span,
                      uint32_t last_span);
void writer_add_text(struct writer *writer, const struct profile *profile);

void writer_name_syscall(struct writer *writer, uint32_t number, const char *name);

/* End a shard, whose blocks are those since the last one. */
void writer_add_shard(struct writer *writer, unsigned part, const struct shard_process *processes,
                      size_t count);

/* Sorts processes by name, sums those of one name, and returns how many are left. */
size_t processes_sort(struct shard_process *processes, size_t count);

/* The rows from which a process has a shard to itself. */
uint64_t shard_rows_min(const struct shard_process *processes, size_t count, size_t windows);

/* How many of these sorted processes go in the next shard. */
size_t shard_length(const struct shard_process *processes, size_t count, uint64_t rows_min);
